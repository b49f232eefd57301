"""What the commands write and say after a fit."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from dkmeans import load_model
from dkmeans.cli import main

pytestmark = [pytest.mark.usefixtures("empty_folder"), pytest.mark.filterwarnings("always::UserWarning")]

GRID = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
BAND = np.array([[0, 10, 10, 50], [10, 12, 52, 0]], np.uint8)
LABELS = [[255, 0, 0, 1], [0, 0, 1, 255]]
TABLE = "code,=x,w\n007,0,1\n008,2,3\n009,10,1\n010,14,1\n011,1,0\n"


@pytest.fixture
def run(capsys):
    def run(command):
        assert main(command.split()) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run


def write_scene(path, *bands):
    height, width = bands[0].shape
    with rasterio.open(path, "w", "GTiff", width, height, len(bands), dtype="uint8", nodata=0, **GRID) as file:
        file.write(np.array(bands))


def read_map(path):
    with rasterio.open(path) as file:
        assert (file.crs, file.transform, file.colormap(1)[0]) == (*GRID.values(), (31, 119, 180, 255))
        return file.read(1).tolist()


def test_a_scene_gives_a_map_and_a_report_of_areas(run):
    write_scene("scene.tif", BAND, BAND * 2)
    output = run("fit scene.tif -k 2 --seed 0 -o r.zarr --labels map.tif --report classes.csv")
    assert read_map("map.tif") == LABELS
    report = pd.read_csv("classes.csv", index_col="cluster")
    assert_allclose(report[["size", "area_km2"]], [[4, 4 * 0.03**2], [2, 2 * 0.03**2]])
    assert_allclose(report.filter(like="_mean"), [[10.5, 21], [51, 102]])
    assert [line.split() for line in output.splitlines()[-2:]] == [["0", "4", "10.5", "21"], ["1", "2", "51", "102"]]


def test_several_scenes_give_a_map_each(run):
    write_scene("june.tif", BAND)
    write_scene("july.tif", BAND[:1, 1:])
    for again in "", "--overwrite":
        run(f"fit june.tif july.tif -k 2 --seed 0 -o r.zarr --labels maps --report classes.csv {again}")
    assert (read_map("maps/june.tif"), read_map("maps/july.tif")) == (LABELS, [[0, 0, 1]])
    assert xr.open_zarr("r.zarr/july.zarr").labels.values.tolist() == [[0, 0, 1]]
    assert_allclose(pd.read_csv("classes.csv").area_km2, [6 * 0.03**2, 3 * 0.03**2])
    run("predict r.zarr ju*.tif -o maps.npy --distance")
    assert np.load("maps.npy/july.distance.npy")[0].tolist() == pytest.approx([1 / 3, 1 / 3, 2 / 3])


def test_a_folder_of_bands_is_stacked(run):
    for day, bands in {"153": (BAND, BAND // 2), "183": (BAND[::-1], BAND[::-1] // 2)}.items():
        os.mkdir(day)
        for name, band in zip(["B04", "B8A"], bands, strict=True):
            write_scene(f"{day}/HLS.{day}.v2.0.{name}.tif", band)
    run("fit 153 --stack -k 2 --seed 0 -o r.zarr")
    assert list(load_model("r.zarr").feature_names_in_) == ["B04", "B8A"]
    run("predict r.zarr 183 --stack -o map.npy")
    assert_array_equal(np.load("map.npy"), [[0, 0, 1, -1], [-1, 0, 0, 1]])


def test_nodata_is_no_weight(run, capsys):
    write_scene("scene.tif", BAND)
    for name, weights in {"fine.tif": np.where(BAND, 2, 255), "holed.tif": np.where(BAND == 50, 255, 2)}.items():
        with rasterio.open(name, "w", "GTiff", 4, 2, 1, dtype="uint8", nodata=255, **GRID) as file:
            file.write(weights[None])
    run("fit scene.tif -k 2 --weights fine.tif -o r.zarr --report classes.csv")
    assert pd.read_csv("classes.csv").weight.tolist() == [8, 4]
    assert main(["fit", "scene.tif", "-k", "2", "--weights", "holed.tif", "-o", "other.zarr"]) == 1
    assert "missing (nan) at position (0, 3)" in capsys.readouterr().err


def test_stacked_bands_are_named_by_what_tells_their_files_apart(run):
    for day in "0601", "0701":
        write_scene(f"S2_{day}_B04_10m.tif", BAND)
        write_scene(f"S2_{day}_B08_10m.tif", BAND * 2)
    run("fit S2_0601_*.tif --stack -k 2 --seed 0 -o r.zarr")
    assert load_model("r.zarr").feature_names_in_.tolist() == ["B04", "B08"]
    run("predict r.zarr S2_0701_B08_10m.tif S2_0701_B04_10m.tif --stack -o map.tif")
    assert read_map("map.tif") == LABELS


def test_a_model_remembers_the_columns_to_keep(run):
    Path("in.csv").write_text(TABLE)
    run("fit in.csv -k 2 --seed 0 --keep code --weights w -o r.zarr --report report.csv")
    report = pd.read_csv("report.csv")
    assert (report.weight.tolist(), report["'=x_mean"].tolist()) == ([4, 2], [1.5, 12])
    run("predict r.zarr in.csv -o out.csv --distance --top 2")
    found = pd.read_csv("out.csv", dtype={"code": str})
    assert found.iloc[0].to_dict() == {"code": "007", "label": 0, "distance": 1.5, "label_2": 1, "distance_2": 12}
    run("predict r.zarr in.csv -o out.npy")
    run("predict r.zarr in.csv -o grouped --by-cluster")
    assert pd.read_parquet("grouped/label=1").to_dict("list") == {"code": ["009", "010"]}


def test_predict_shows_a_change_of_units(run):
    np.save("meters.npy", [[0.0], [2], [10], [12], [1]])
    np.save("centimeters.npy", [[100.0], [300]])
    run("fit meters.npy -k 2 --seed 0 -o r.zarr")
    output = run("predict r.zarr centimeters.npy -o out.npy")
    assert "2, of sizes 0, 2" in output
    assert "mean 189; root mean square 213.8, against 0.8944 in training" in output
    summary = json.loads(run("predict r.zarr meters.npy -o out.npy --overwrite --json"))
    assert_array_equal(summary["cluster_sizes"], [3, 2])
    assert_allclose(
        [summary[name] for name in ("mean_distance", "distance", "training_distance")], [0.8, 0.8**0.5, 0.8**0.5]
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--distance", "give --labels"),
        ("--labels out.csv --top 3", "--top must be at most"),
        ("--labels out.csv --by-cluster", "--by-cluster writes a folder"),
        ("--labels out.tif", "one dimension"),
        ("--labels out.csv --report out.csv", "overlaps"),
        ("--report out.txt", "--report writes"),
        ("--labels out.csv --top 2 --algorithm spectral", "takes no --top"),
    ],
)
def test_outputs_are_checked_before_the_fit(capsys, options, cause):
    np.save("rows.npy", [[0.0], [1], [np.nan]])
    assert main(f"fit rows.npy -k 2 -o r.zarr {options}".split()) == 1
    assert cause in capsys.readouterr().err
    assert os.listdir() == ["rows.npy"]
