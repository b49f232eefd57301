"""Real file systems that are full, read-only or hidden from the workers."""

import subprocess
import time

import numpy as np
import pandas as pd
import pytest

from dkmeans import KMeans
from dkmeans.cli import main
from tests.faults.cluster import FIT, Cluster, assert_same_fit, contents, noise


@pytest.fixture
def disk(root, tmp_path):
    """64 KiB with an earlier result on it."""
    folder = tmp_path / "disk"
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", folder], check=True)
    try:
        KMeans(2).fit([[0.0], [1.0]]).save(folder / "out.zarr")
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


WRITERS = {
    "result": ("-o {disk}/out.zarr", "out.zarr"),
    "checkpoint": ("-o {tmp}/out.zarr --checkpoint {disk}/state.zarr --n-init 400", "state.zarr"),
    **{kind: (f"-o {{tmp}}/out.zarr --labels {{disk}}/l.{kind}", f"l.{kind}") for kind in ("npy", "csv", "parquet")},
}


def assert_named_and_untouched(disk, tmp_path, capsys, writer, reason):
    (options, name), store = WRITERS[writer], tmp_path / "rows.zarr"
    noise(store)
    before = contents(disk) | contents(store)
    options = options.format(disk=disk, tmp=tmp_path)
    assert main(f"fit {store} -k 5 --init random --max-iter 1 --overwrite {options}".split()) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert f"Could not write {disk / name}" in message
    assert reason in message
    assert contents(disk) | contents(store) == before
    assert [path.name for path in disk.iterdir()] == ["out.zarr"]


@pytest.mark.parametrize("writer", WRITERS)
def test_full_disk(disk, tmp_path, capsys, writer):
    assert_named_and_untouched(disk, tmp_path, capsys, writer, "No space left on device")


@pytest.mark.parametrize("writer", WRITERS)
def test_read_only_disk(disk, tmp_path, capsys, writer):
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    assert_named_and_untouched(disk, tmp_path, capsys, writer, "Read-only file system")


def test_input_hidden_from_the_workers(root, tmp_path):
    folder = tmp_path / "private"
    rows = noise(folder / "rows.zarr")
    np.save(folder / "rows.npy", rows)
    pd.DataFrame(rows).add_prefix("x").to_parquet(folder / "rows.parquet")
    hiding = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', folder]
    with Cluster(tmp_path) as cluster:
        cluster.add_workers(1, inside=hiding)
        with cluster.client(1):
            for name in ("rows.zarr", "rows.npy", "rows.parquet"):
                began = time.monotonic()
                with pytest.raises(FileNotFoundError, match=f"{folder / name} cannot be seen"):
                    KMeans().fit(folder / name)
                print(f"{name}: refused after {time.monotonic() - began:.1f} s")


def test_empty_kernel_cache(tmp_path):
    """Two workers compile into one folder at once, and a third loads what they left."""
    store = tmp_path / "rows.zarr"
    rows = noise(store)
    model, expected = (KMeans(**FIT, init=rows[:5]) for _ in range(2))
    expected.fit(rows)
    with Cluster(tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "kernels")) as cluster:
        for count in (2, 1):
            cluster.kill_workers()
            cluster.add_workers(count)
            with cluster.client(count):
                assert_same_fit(model.fit(store), expected)
                np.testing.assert_array_equal(model.labels_, expected.labels_)
    assert list((tmp_path / "kernels").rglob("*.nbc"))
