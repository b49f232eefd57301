import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from dkmeans import KMeans, SpectralKMeans, open_data, plot
from dkmeans.colors import palette

pytestmark = pytest.mark.usefixtures("empty_folder")

VALUES = np.random.default_rng(0).normal(size=(30, 4, 6))


def fit(data, **parameters):
    return KMeans(3, init="random", n_init=1, random_state=0, **parameters).fit(data)


@pytest.mark.parametrize("standardize", [False, True])
def test_each_center_is_a_curve_over_plain_names(standardize):
    table = pd.DataFrame(VALUES[:, 0, :2] * [1, 100], columns=["$\\bad{$", "b"])
    model = fit(table, standardize=standardize)
    ax = plot.profiles(model)
    ax.figure.savefig("profiles.png")
    mean, scale = (table.mean().values, table.std(ddof=0).values) if standardize else (0, 1)
    assert_allclose([line.get_ydata() for line in ax.lines], (model.cluster_centers_ - mean) / scale)
    assert_array_equal([line.get_color() for line in ax.lines], palette(3))
    assert [label.get_text() for label in ax.get_xticklabels()] == list(table)


def test_time_and_band_give_a_panel_for_each_band():
    coords = {"time": pd.date_range("2020", periods=4), "band": list("abcdef")}
    model = fit(open_data(xr.DataArray(VALUES, coords, ("pixel", "time", "band")), features=["time", "band"]))
    figure, (left, right) = plt.subplots(1, 2)
    assert plot.profiles(model, right) is right
    figure.savefig("profiles.png")
    assert not left.lines
    assert [ax.get_title() for ax in figure.axes[1:]] == [f"band {name}" for name in "abcdef"]
    assert_array_equal(figure.axes[3].lines[1].get_ydata(), model.cluster_centers_.reshape(3, 4, 6)[1, :, 2])


@pytest.mark.parametrize("stacked", [False, True])
def test_features_on_a_grid_give_a_map_for_each_cluster_with_north_up(stacked):
    cube = xr.DataArray(VALUES, {"lat": [60, 40, 20, 0], "lon": np.arange(6) * 10}, ("time", "lat", "lon"))
    model = fit(
        open_data(cube.stack(cell=["lat", "lon"]), features="cell")
        if stacked
        else open_data(cube, features=["lat", "lon"])
    )
    *maps, _colorbar = plot.profiles(model).figure.axes
    assert_array_equal([ax.collections[0].get_array() for ax in maps], model.cluster_centers_.reshape(3, 4, 6)[:, ::-1])
    assert maps[0].get_ylim() == (-10, 70)


def test_landmarks_are_no_profiles():
    with pytest.raises(ValueError, match="no profiles"):
        plot.profiles(SpectralKMeans(2, n_landmarks=4).fit(VALUES[:, 0]))
