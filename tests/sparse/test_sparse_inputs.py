"""Every way to hold sparse rows gives the fit of the same rows, dense."""

import anndata
import dask.array as da
import h5py
import numpy as np
import pytest
import scipy.sparse as sp
import sparse
import zarr

from dkmeans import KMeans, open_data

pytestmark = pytest.mark.filterwarnings("ignore:.*[Zz]arr")  # AnnData's notes on the formats that it writes

RNG = np.random.default_rng(0)
X = RNG.integers(1, 9, (500, 60)) * (RNG.random((500, 60)) < 0.1) * 1.0
X[7] = 0
CSR = sp.csr_array(X)


def untidy(_folder):
    """Each value as two halves, with the features descending and in 64 bits."""
    features = [np.tile(np.flatnonzero(row)[::-1], 2) for row in X]
    values = np.concatenate([row[own] / 2 for row, own in zip(X, features, strict=True)])
    matrix = sp.csr_array((values, np.concatenate(features), 2 * CSR.indptr), X.shape)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def npz(folder, matrix=CSR, **options):
    sp.save_npz(folder / "x.npz", matrix, **options)
    return folder / "x.npz"


def shards(folder):
    for number, low in enumerate(range(0, len(X), 45)):
        sp.save_npz(folder / f"part-{number}.npz", CSR[low : low + 45].astype("f4" if number % 2 else "f8"))
    return folder


def annotated(folder, name, matrix=CSR):
    table = anndata.AnnData(matrix, layers={"twice": 2 * matrix})
    (table.write_zarr if name.endswith("zarr") else table.write_h5ad)(folder / name)
    return folder / name


INPUTS = {
    **{kind: lambda _, kind=kind: CSR.asformat(kind) for kind in ("csr", "csc", "coo", "lil", "dok", "bsr")},
    "matrix of bytes": lambda _: sp.csr_matrix(X.astype(np.uint8)),
    "untidy": untidy,
    "sparse.COO": lambda _: sparse.COO(X),
    "Dask of SciPy": lambda _: da.from_array(X, (130, 25)).map_blocks(sp.csc_matrix),
    "Dask of sparse.COO": lambda _: da.from_array(X, (130, 60)).map_blocks(sparse.COO),
    "npz": npz,
    "npz, not compressed": lambda folder: npz(folder, compressed=False),
    "npz of CSC": lambda folder: npz(folder, CSR.tocsc()),
    "folder of npz": shards,
    "glob of npz": lambda folder: shards(folder) / "*.npz",
    "list": lambda _: [CSR[:99], CSR[99:].tocoo()],
    "h5ad": lambda folder: annotated(folder, "x.h5ad"),
    "h5ad of CSC": lambda folder: annotated(folder, "x.h5ad", CSR.tocsc()),
    "h5ad layer": lambda folder: annotated(folder, "x.h5ad", CSR / 2) / "layers/twice",
    "AnnData": lambda _: anndata.AnnData(CSR),
    "backed AnnData": lambda folder: anndata.read_h5ad(annotated(folder, "x.h5ad"), backed="r"),
    "h5py group": lambda folder: h5py.File(annotated(folder, "x.h5ad"))["X"],
    "AnnData in Zarr": lambda folder: annotated(folder, "x.zarr"),
    "Zarr layer": lambda folder: annotated(folder, "x.zarr", CSR / 2) / "layers/twice",
    "Zarr group": lambda folder: zarr.open_group(annotated(folder, "x.zarr") / "X", mode="r"),
}


@pytest.mark.parametrize("name", INPUTS)
def test_an_input_gives_the_dense_fit(name, tmp_path):
    source = INPUTS[name](tmp_path)
    ours, theirs = (KMeans(5, init=X[:5]).fit(each) for each in (source, X))
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    np.testing.assert_array_equal(theirs.predict(source), theirs.labels_)


@pytest.mark.parametrize("matrix", [CSR, X], ids=["sparse", "dense"])
@pytest.mark.parametrize("path", [None, "x.h5ad", "x.h5ad/layers/same", "x.zarr", "x.zarr/layers/same"])
def test_the_variables_of_anndata_are_matched_by_name(path, matrix, tmp_path):
    table = anndata.AnnData(matrix, layers={"same": matrix})
    table.var_names = [f"gene {number}" for number in range(60)]
    model, other = KMeans(5, init=X[:5]).fit(table), table[:, ::-1].copy()
    other.write_h5ad(tmp_path / "x.h5ad")
    other.write_zarr(tmp_path / "x.zarr")
    other = tmp_path / path if path else other
    np.testing.assert_array_equal(model.predict(other), model.labels_)
    both = KMeans(5, init=X[:5]).fit([table, other])
    np.testing.assert_allclose(both.cluster_centers_, model.cluster_centers_, atol=1e-12)
    with pytest.raises(ValueError, match="no feature 'gene 0'"):
        model.predict(table[:, 1:])


def test_variables_that_repeat_are_taken_as_they_stand():
    table = anndata.AnnData(CSR)
    table.var_names = ["gene"] * 60
    model = KMeans(5, init=X[:5]).fit(table)
    np.testing.assert_array_equal(model.predict(table), model.labels_)


@pytest.mark.parametrize("name", ["untidy", "npz", "npz, not compressed", "h5ad", "AnnData in Zarr"])
def test_blocks_are_read_one_at_a_time(name, tmp_path):
    blocks = [task().values for task in open_data(INPUTS[name](tmp_path)).partition(64).tasks]
    assert max(map(len, blocks)) <= 64
    np.testing.assert_array_equal(np.vstack([block.toarray() for block in blocks]), X)


def test_the_callers_matrix_is_left_as_it_is():
    matrix = untidy(None)
    KMeans(3, metric="euclidean").fit(matrix)
    np.testing.assert_array_equal(matrix.indices, untidy(None).indices)
    np.testing.assert_array_equal(matrix.data, untidy(None).data)


def test_features_and_nodata_apply_to_sparse_rows():
    marked = X.copy()
    marked[3, 5] = marked[4, 0] = np.nan
    ours, theirs = (
        KMeans(3, init=X[:3, [9, 5, 2]]).fit(open_data(each, features=[9, 5, 2], nodata=np.nan))
        for each in (sp.csr_array(marked), marked)
    )
    assert ours.n_missing_ == 1
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN at row 3"), (np.inf, "infinity at row 3")])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_value_that_is_not_finite_is_named(value, message, metric):
    marked = X.copy()
    marked[3, 5] = value
    with pytest.raises(ValueError, match=message):
        KMeans(3, metric=metric).fit(sp.csr_array(marked))


@pytest.mark.parametrize(("part", "value"), [("indices", 60), ("indices", -1), ("indptr", 10**6)])
def test_a_damaged_file_is_refused(part, value, tmp_path):
    arrays = dict(np.load(npz(tmp_path)))
    arrays[part][9] = value
    np.savez(tmp_path / "x.npz", **arrays)
    with pytest.raises(ValueError, match="damaged"):
        KMeans(3).fit(tmp_path / "x.npz")


def test_sparse_and_dense_inputs_do_not_mix():
    with pytest.raises(ValueError, match="all be of one kind"):
        KMeans(3).fit([CSR, X])


def test_an_npz_of_dense_arrays_is_refused(tmp_path):
    np.savez(tmp_path / "x.npz", X)
    with pytest.raises(ValueError, match="save_npz"):
        open_data(tmp_path / "x.npz")


def test_predicting_a_dask_array_computes_nothing_until_asked():
    reads = []
    lazy = da.from_array(X, (250, 60)).map_blocks(lambda x: reads.append(1) or sp.csr_array(x), meta=CSR[:0, :0])
    labels = KMeans(3).fit(X).predict(lazy)
    assert not reads
    labels.compute()
    assert len(reads) == 2


def test_workers_read_their_own_blocks(client, tmp_path):
    big = sp.random_array((60_000, 30_000), density=5e-4, format="csr", rng=np.random.default_rng(0))
    path = npz(tmp_path, big, compressed=False)
    there, here = (KMeans(35, max_iter=3, random_state=0).fit(each) for each in (path, big))
    np.testing.assert_array_equal(there.labels_, here.labels_)
