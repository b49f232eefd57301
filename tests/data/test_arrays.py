import subprocess
import sys
import uuid

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dkmeans.data import FeatureSchema, open_data, open_like

FORMS = {
    "c": lambda X: X,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
    "longdouble": lambda X: X.astype(np.longdouble),
    "object": lambda X: X.astype(object),
    "list": lambda X: X.tolist(),
    "dask": lambda X: da.from_array(X, (9, 3)),
    "empty chunks": lambda X: da.from_array(X, ((0, 60, 0, 40, 0), 4)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_layout_gives_the_same_rows(rows, X, form):
    assert_array_equal(rows(FORMS[form](X)), X)


def test_rows_in_memory_are_even_views(X):
    partition = open_data(X).partition(30)
    assert open_data(X).views
    assert [region.size for region in partition.regions] == [25] * 4
    assert all(np.shares_memory(task().values, X) for task in partition.tasks)
    assert not open_data(np.asfortranarray(X)).views
    assert not open_data(X, nodata=0).views


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f2", "f4", "u8", "f8"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_nodata_rows_are_dropped_without_widening(rows, dtype, axis):
    cube = np.random.default_rng(0).integers(0, 9, (4, 5, 300)).astype(dtype)
    cube = np.moveaxis(cube, 0, axis).copy()
    flat = np.moveaxis(cube, axis, -1).reshape(-1, 4)
    found = rows(open_data(cube, features=axis, nodata=0), 700)
    assert_array_equal(found, flat[(flat != 0).all(axis=1)], strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_float_nodata_is_matched_by_value(rows, dtype):
    column = np.array([[-0.0], [np.nan], [-np.nan], [np.inf], [-99.9]], dtype)
    for nodata, kept in [(0, [1, 2, 3, 4]), (np.nan, [0, 3, 4]), (-99.9, [0, 1, 2, 3]), (None, range(5))]:
        assert_array_equal(rows(open_data(column, nodata=nodata)), column[kept])


@pytest.mark.parametrize("nodata", [-1, 255.5, 511, np.nan, np.inf])
def test_nodata_that_the_dtype_cannot_hold_matches_nothing(rows, nodata):
    assert len(rows(open_data(np.full((3, 2), 255, np.uint8), nodata=nodata))) == 3


@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: da.from_array(a, (1, 7, 7), asarray=False)])
def test_masked_cells_are_missing(rows, cube, pixels, wrap):
    assert_array_equal(rows(open_data(wrap(np.ma.masked_equal(cube, -9999)), features=0), 200), pixels)


def test_columns_can_be_picked_by_position(rows, X):
    assert_array_equal(rows(open_data(X, features=[3, 0])), X[:, [3, 0]])


@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_files_are_read_in_boxes(rows, tmp_path, cube, pixels, order):
    np.save(tmp_path / "cube.npy", np.asarray(cube, order=order))
    data = open_data(tmp_path / "cube.npy", features=0, nodata=-9999)
    assert data.lazy
    assert_array_equal(rows(data, 17), pixels)
    assert_array_equal(rows(data, 200), pixels)


def test_a_truncated_npy_file_is_named(rows, tmp_path, X):
    np.save(path := tmp_path / "x.npy", X)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(OSError, match=r"x\.npy is truncated"):
        rows(path)


def test_unknown_lengths_are_counted_without_touching_the_array(rows, X):
    array = da.from_array(X, (9, 4))
    array = array[array[:, 0] > 0]
    data = open_data(array)
    assert data.counting_passes == 1
    assert_array_equal(rows(data), X[X[:, 0] > 0])
    assert np.isnan(array.shape[0])


def test_small_chunks_are_grouped_and_large_ones_kept_whole():
    def sizes(array, max_rows, **options):
        return [region.shape for region in open_data(array, **options).partition(max_rows).regions]

    assert sizes(da.zeros((100, 2), chunks=10), 45) == [(40,), (30,), (30,)]
    assert sizes(da.zeros((100, 2), chunks=50), 7) == [(50,), (50,)]
    assert sizes(da.zeros((4, 100, 100), chunks=(1, 10, 10)), 500, features=0) == [(10, 50)] * 20


@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: da.from_array(a, 7)])
def test_weights_and_labels_follow_their_rows(blocks, cube, wrap):
    numbers = np.arange(600).reshape(20, 30)
    data = open_data(da.from_array(cube, (1, 8, 8)), features=0, nodata=-9999)
    for block in blocks(data, 130, weights=wrap(numbers), labels=wrap(numbers.astype(str))):
        assert_array_equal(block.weights, block.positions().astype(float), strict=True)
        assert_array_equal(block.labels, block.positions().astype(str))


def test_weights_are_checked(blocks, X):
    assert blocks(X, 100, weights=2)[0].weights.tolist() == [2.0] * 100
    with pytest.raises(ValueError, match=r"shape \(3,\).*\(100,\)"):
        open_data(X).partition(10, weights=[1, 2, 3])
    for bad in (-1, np.nan, np.inf):
        with pytest.raises(ValueError, match="at row 42"):
            blocks(X, weights=np.where(np.arange(100) == 42, bad, 1))


def first_feature(block):
    return {"first": block.scatter(block.values[:, 0], -1)}


def lazy_first_feature(data):
    return data.partition(100).lazy_map(f"first-{uuid.uuid4().hex}", first_feature, {"first": (data.dtype, ())})[
        "first"
    ]


def test_a_lazy_map_outlives_a_persisted_input(client, cube):
    persisted = da.from_array(cube, (1, 8, 8)).persist()
    result = lazy_first_feature(open_data(persisted, features=0, nodata=-9999))
    del persisted
    assert_array_equal(result.compute(), np.where((cube == -9999).any(axis=0), -1, cube[0]))


def test_a_remembered_axis_applies_only_to_its_kind_of_input(rows, cube, pixels):
    assert_array_equal(rows(open_like(FeatureSchema(0, -9999, map_ndim=2), cube)), pixels)
    assert_array_equal(rows(open_like(FeatureSchema(0, -9999, map_ndim=2), pixels[:3])), pixels[:3])
    assert_array_equal(rows(open_like(FeatureSchema(0, None, map_ndim=1), pixels.T)), pixels)
    told = open_data(np.moveaxis(cube, 0, 2), features=2)
    assert_array_equal(rows(open_like(FeatureSchema(0, -9999, map_ndim=2), told)), pixels)


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (np.ones(3), ValueError, "Reshape your data"),
        (np.ones((2, 3, 4)), ValueError, r"features=.*0 \(length 2\), 1 \(length 3\), 2 \(length 4\)"),
        (np.ones((3, 2), complex), ValueError, "Complex data not supported"),
        ([["a", "b"]], ValueError, "text"),
        (np.ones((0, 3)), ValueError, "empty"),
        (np.ones((12, 0)), ValueError, r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1 is required"),
        (da.zeros((3, 10**6)), ValueError, "65,536.*features="),
        (da.zeros((10**9, 1), chunks=-1), ValueError, "4 GiB"),
        ("no-such.zarr", FileNotFoundError, "no-such.zarr"),
        (__file__, ValueError, "neither a Zarr store nor"),
    ],
)
def test_bad_input_is_refused_by_name(source, error, message):
    with pytest.raises(error, match=message):
        open_data(source)


def test_the_annotations_of_an_input_are_kept(X):
    with dask.annotate(retries=3):
        array = da.from_array(X, (50, 4)) + 1
    data = open_data(array * 2)
    partition = data.partition(50)
    assert partition.annotations["retries"][array.name, 1, 0] == 3
    assert partition.annotations["retries"].keys() <= partition.graph.keys()
    assert lazy_first_feature(data).dask.layers[array.name].annotations == {"retries": 3}


def test_dask_arrays_under_query_planning():
    script = """
import dask
dask.config.set({"array.query-planning": True})
import dask.array as da, numpy as np, dkmeans
X = da.from_array(np.array([[0.0, 0], [0, 1], [9, 9], [9, 10]]), chunks=(3, 1)) + 1
model = dkmeans.KMeans(2, init=[[0, 0], [9, 9]]).fit(X)
print(model.labels_.compute(), model.inertia_, model.transform(X).compute().shape)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[0 0 1 1] 1.0 (4, 2)"
