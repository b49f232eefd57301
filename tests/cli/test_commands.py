"""The commands, run in this process."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import s3fs
import xarray as xr
import zarr
from distributed import get_task_stream
from sklearn.datasets import make_blobs

from dkmeans import elbow, load_model
from dkmeans.cli import main
from dkmeans.cli.terminal import Terminal

ROWS = np.array([[0.0], [1], [10], [11]])

# The commands show warnings instead of raising them; the tests compare stderr.
pytestmark = pytest.mark.filterwarnings("always::UserWarning")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    zarr.create_array("rows.zarr", data=ROWS, chunks=(3, 1))

    def run(command, *more, status=0):
        try:
            found = main([*command.split(), *more])
        except SystemExit as exit:
            found = exit.code
        output = capsys.readouterr()
        assert found == status, output.err
        return output

    return run


def test_fit_then_predict(run):
    output = run("fit rows.zarr -k 2 -o result.zarr --json")
    summary = json.loads(output.out)
    assert output.err == ""
    assert (summary["cluster_centers"], summary["inertia"], summary["n_rows"]) == ([[0.5], [10.5]], 1, 4)
    assert xr.open_zarr("result.zarr").labels.values.tolist() == [0, 0, 1, 1]
    np.save("other.npy", ROWS[::-1])
    run("predict result.zarr other.npy -o labels.npy --memory-limit 100MB")
    assert np.load("labels.npy").tolist() == [1, 1, 0, 0]


def test_options_reach_the_estimator(run):
    run("fit rows.zarr -k 2 -o r --init random --n-init 3 --max-iter 7 --tol 0 --standardize --seed 0")
    expected = {"init": "random", "n_init": 3, "max_iter": 7, "tol": 0, "standardize": True, "random_state": 0}
    assert expected.items() <= load_model("r").get_params().items()


@pytest.mark.parametrize(
    ("options", "estimator", "parameter"),
    [
        ("minibatch --batch-size 4", "MiniBatchKMeans", "batch_size"),
        ("spectral --n-landmarks 4", "SpectralKMeans", "n_landmarks"),
    ],
)
def test_another_algorithm_fits_and_predicts(run, options, estimator, parameter):
    np.save("two.npy", np.concatenate([np.linspace(0, 1, 60), np.linspace(10, 11, 40)])[:, None])
    assert "2, of sizes 60, 40" in run(f"fit two.npy -k 2 -o result.zarr --seed 0 --algorithm {options}").out
    model = load_model("result.zarr")
    assert (type(model).__name__, getattr(model, parameter)) == (estimator, 4)
    run("predict result.zarr rows.zarr -o labels.npy")
    assert np.load("labels.npy").tolist() == [0, 0, 1, 1]


def test_elbow_prints_its_table_or_json_and_draws_its_curve(run):
    X = make_blobs(300, centers=[(0, 0), (2, 2), (4, 4)], cluster_std=0.5, random_state=0)[0]
    np.save("blobs.npy", X)
    sweep = elbow(X, range(1, 8), method="merge", random_state=0)
    assert str(sweep) in run("elbow blobs.npy -k 1:7 --method merge --seed 0 --plot curve.svg").out
    assert "recommended: k = 3" in Path("curve.svg").read_text()
    summary = json.loads(run("elbow blobs.npy -k 1:7:2 --seed 0 --json").out)
    assert (summary["k"], summary["best_k"], summary["silhouette"][0]) == ([1, 3, 5, 7], 3, None)
    assert summary["sse"][0] == pytest.approx(X.var(axis=0).sum() * len(X))


def test_a_picture_is_replaced_when_asked(run):
    np.save("cube.npy", np.arange(60.0).reshape(3, 4, 5))
    command = "fit cube.npy --features 0 -k 2 -o result.zarr --plot map.PNG --overwrite"
    Path("map.PNG").write_text("mine")
    run(command.removesuffix("--overwrite"), status=1)
    assert Path("map.PNG").read_text() == "mine"
    run(command)
    assert Path("map.PNG").read_bytes().startswith(b"\x89PNG")


def test_starting_centers_come_from_a_file_or_a_result(run):
    np.save("start.npy", [[11.0], [0.0]])
    run("fit rows.zarr -k 2 -o first --init start.npy")
    run("fit rows.zarr -k 2 -o second --init first")
    assert load_model("second").cluster_centers_.tolist() == [[10.5], [0.5]]


def test_a_running_scheduler_does_the_work(run, shared_client):
    with get_task_stream(shared_client) as stream:
        run("fit rows.zarr -k 2 -o result.zarr --scheduler", shared_client.scheduler.address)
    assert stream.data
    assert xr.open_zarr("result.zarr").labels.values.tolist() == [0, 0, 1, 1]


def test_a_raster_keeps_its_place_and_its_gaps(run):
    cube = xr.DataArray([[[0, 1, -3e38], [10, 11, 12]]], {"x": [5, 6, 7]}, ("band", "y", "x"), "scene")
    cube.to_netcdf("scene.nc", engine="h5netcdf")
    assert "1 more left out" in run("fit scene.nc -k 2 -o result.zarr --features band --nodata -3e38").out
    assert json.loads(run("predict result.zarr scene.nc -o map.zarr --json").out)["n_missing"] == 1
    for path in ("result.zarr", "map.zarr"):
        labels = xr.open_zarr(path).labels
        assert (labels.values.tolist(), labels.x.values.tolist()) == ([[1, 1, -1], [0, 0, 0]], [5, 6, 7])


def test_a_table_reports_its_columns_and_carries_its_ids(run):
    Path("in.csv").write_text("id,name,x\n900,a,0\n001,b,1\n5,c,\n901,d,10\n2,e,11\n")
    output = run("fit in.csv -k 2 -o result.zarr --keep id,name --labels fitted.csv")
    assert "features    1: x\nskipped     id, name\n" in output.out
    assert output.err.startswith("dkmeans: warning: ")
    assert output.err.count("\n") == 1
    run("predict result.zarr in.csv -o predicted.parquet --keep id,name")
    expected = {"id": ["900", "001", "5", "901", "2"], "name": list("abcde"), "label": [0, 0, -1, 1, 1]}
    assert pd.read_csv("fitted.csv", dtype={"id": str}).to_dict("list") == expected
    assert pd.read_parquet("predicted.parquet").to_dict("list") == expected


def test_setting_ids_aside_leaves_the_other_columns_checked(run):
    Path("in.csv").write_text("id;zip;x;y\n1;007;1;0,5\n2;012;2;oops\n")
    assert "Column 'y'" in run("fit in.csv -k 2 -o result.zarr --keep id,zip", status=1).err
    run("fit in.csv -k 2 -o result.zarr --keep id,zip,y")
    assert load_model("result.zarr").cluster_centers_.tolist() == [[1], [2]]


def test_column_names_cannot_act_on_the_terminal(run):
    pd.DataFrame({"x\x1b[2J": ROWS[:, 0], "\x9b31m\n": list("abcd")}).to_parquet("in.parquet")
    output = run("fit in.parquet -k 2 -o result.zarr").out
    assert r"x\x1b[2J" in output
    assert output.replace("\n", "").isprintable()


def test_everything_can_be_on_an_object_store(run, s3):
    files = s3fs.S3FileSystem(**s3.storage_options)
    files.put("rows.zarr", f"{s3.url}/rows.zarr", recursive=True)
    options = "--storage-options", json.dumps(s3.storage_options)
    run(f"fit {s3.url}/rows.zarr -k 2 -o {s3.url}/result.zarr --labels fitted.npy", *options)
    run(f"predict {s3.url}/result.zarr {s3.url}/rows.zarr -o labels.npy", *options)
    assert np.load("labels.npy").tolist() == np.load("fitted.npy").tolist() == [0, 0, 1, 1]
    assert not any(b"dummy" in files.cat(path) for path in files.find(s3.url))


def test_messages_name_options_and_not_python_parameters(run):
    np.save("cube.npy", np.full((2, 3, 4), np.nan))
    assert "with --features which" in run("fit cube.npy -k 2 -o out.zarr", status=1).err
    assert (
        "pass --nodata nan, or to use the features that they have, --missing partial."
        in run("fit cube.npy -k 2 -o out.zarr --features 0", status=1).err
    )
    np.save("far.npy", [[0], [1], [np.inf]])
    assert "pass it as --nodata." in run("fit far.npy -k 2 -o out.zarr", status=1).err
    assert "pass --overwrite to" in run("fit far.npy -k 2 -o out.zarr --labels cube.npy", status=1).err


def test_messages_hide_credentials(capsys):
    terminal = Terminal(storage_options={"client_kwargs": {"aws_secret_access_key": "swordfish"}})
    terminal.say("swordfish failed\n at https://me:pw@example.invalid/a?sig=1 today")
    assert capsys.readouterr().err == "*** failed at https://example.invalid/a today\n"


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("fit typo.zarr -k 2 -o out.zarr", 1, "typo.zarr"),
        ("fit rows.zarr -k 5 -o out.zarr", 1, "5"),
        ("fit rows.zarr -k two -o out.zarr", 2, "'two'"),
        ("fit rows.zarr -k 2 -o rows.zarr --overwrite", 1, "overlaps"),
        ("fit rows.zarr -k 2 -o . --overwrite", 1, "overlaps"),
        ("fit rows.zarr -k 2 -o out.zarr --checkpoint rows.zarr/state", 1, "overlaps"),
        ("fit rows.zarr -k 2 -o out.csv", 1, "--labels"),
        ("fit rows.zarr -k 2 -o out.zarr --labels out.txt", 1, "out.txt"),
        ("fit rows.zarr -k 2 -o out.zarr --metric hamming", 1, "hamming"),
        ("fit rows.zarr -k 2 -o out.zarr --init best", 1, "--init"),
        ("fit rows.zarr -k 2 -o out.zarr --keep id", 1, "table"),
        ("fit rows.zarr -k 2 -o out.zarr --memory-limit lots", 1, "lots"),
        ("fit rows.zarr -k 2 -o out.zarr --storage-options secret=1", 2, "JSON"),
        ("fit rows.zarr -k 2 -o out.zarr --plot out.doc", 1, ".png"),
        ("fit rows.zarr -k 2 -o out.zarr --plot nowhere/out.png", 1, "no folder"),
        ("fit rows.zarr -k 2 -o out.zarr --algorithm spectral --tol 0", 1, "spectral takes no --tol"),
        ("fit rows.zarr -k 2 -o out.zarr --batch-size 9", 1, "lloyd takes no --batch-size"),
        ("fit rows.zarr -k 2 -o out.tif", 1, "Zarr store"),
        ("fit rows.zarr -k 2 -o out.zarr --seed -1", 1, "--seed"),
        ("fit rows.zarr -k 2 -o out.zarr --standardise", 2, "dkmeans fit --help"),
        ("elbow rows.zarr -k 3", 2, "2:20"),
        ("elbow rows.zarr -k 2:9", 1, "fewer rows"),
        ("elbow rows.zarr -k 1:3 --plot rows.zarr/curve.png", 1, "overlaps"),
        ("predict rows.zarr rows.zarr -o out.npy", 1, "not written by dkmeans"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_file(run, command, status, cause):
    output = run(command, status=status)
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert cause in output.err
    assert os.listdir() == ["rows.zarr"]
    np.testing.assert_array_equal(zarr.open_array("rows.zarr", mode="r"), ROWS)
