import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr

from dkmeans import plot
from dkmeans.colors import palette

pytestmark = pytest.mark.usefixtures("empty_folder")

LABELS = np.array([[0, 1, -1], [2, 2, 0]], np.int32)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        da.from_array,
        lambda labels: zarr.create_array({}, data=labels),
        lambda labels: xr.DataArray(labels).where(labels >= 0).chunk(1),
    ],
)
def test_cells_have_their_clusters_color_and_gaps_have_none(form):
    (image,) = plot.label_map(form(LABELS)).images
    colors = image.to_rgba(image.get_array())
    np.testing.assert_array_equal(colors[LABELS >= 0, :3], palette(3)[LABELS[LABELS >= 0]])
    np.testing.assert_array_equal(colors[..., 3], LABELS >= 0)


@pytest.mark.parametrize(("y", "ends"), [([10, 20], [25, 5]), ([20, 10], [5, 25])])
def test_coordinates_place_the_map_with_north_up(y, ends):
    ax = plot.label_map(xr.DataArray(LABELS, {"y": y, "x": ("x", [1, 2, 3], {"units": "m"})}, ("y", "x")))
    assert list(ax.images[0].get_extent()) == [0.5, 3.5, *ends]
    assert (ax.get_ylim(), ax.get_xlabel()) == ((5, 25), "x (m)")


def test_uneven_coordinates_are_not_drawn_as_even():
    ax = plot.label_map(xr.DataArray(LABELS, {"x": [1, 10, 100]}, ("y", "x")))
    assert (ax.get_xlim(), ax.get_xlabel()) == ((-0.5, 2.5), "x (index)")


def test_a_huge_map_is_never_in_memory_whole():
    huge = da.ones((400, 200_000), dtype="int32", chunks=(400, 2000)).map_blocks(np.copy)
    plot.label_map(LABELS)  # Matplotlib's imports are not to be counted.
    tracemalloc.start()
    with dask.config.set(num_workers=2):
        ax = plot.label_map(huge)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ax.images[0].get_array().shape == (400, 2000)
    assert peak < huge.nbytes / 8


def test_a_cube_of_labels_is_told_to_choose_a_plane():
    with pytest.raises(ValueError, match=r"\(1, 2, 3\).*one plane"):
        plot.label_map(LABELS[None])
