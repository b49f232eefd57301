import errno
import multiprocessing
import os
import resource
import shutil
import signal
import sys

import numpy as np
import pytest
import zarr

from dkmeans import storage
from dkmeans.storage import LabelMap, Record, Target, atomic, read_record, write_record

LABELS = np.arange(6, dtype=np.int32)
NAMES = ["out.zarr", "out.npy", "out.csv", "out.parquet", "out.nc", "out.tif"]


def write_labels(labels, target):
    storage.write_labels(LabelMap(labels.reshape(2, -1) if str(target).endswith(".tif") else labels), target)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_refused(folder, target, message):
    before = contents(folder)
    with pytest.raises(FileExistsError, match=message):
        write_labels(LABELS + 1, target)
    assert contents(folder) == before


def version(number):
    return Record({"number": number}, {"centers": np.full((2, 2), float(number))})


@pytest.mark.parametrize("name", NAMES)
def test_an_earlier_output_is_replaced_only_when_asked(tmp_path, name):
    write_labels(LABELS, Target(tmp_path / name))
    assert_refused(tmp_path, Target(tmp_path / name), "already exists")
    before = contents(tmp_path)
    write_labels(LABELS + 1, Target(tmp_path / name, overwrite=True))
    assert contents(tmp_path) != before
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize("name", NAMES[1:])
def test_any_regular_file_is_replaced_when_asked(tmp_path, name):
    (tmp_path / name).write_text("mine")
    write_labels(LABELS, Target(tmp_path / name, overwrite=True))
    assert (tmp_path / name).read_bytes() != b"mine"


def test_a_pipe_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "out.csv")
    assert_refused(tmp_path, Target(tmp_path / "out.csv", overwrite=True), "not as dkmeans wrote it")


@pytest.mark.parametrize("place", ["notes.txt", "labels/notes.txt", "labels/c/notes.txt"])
def test_a_users_file_inside_an_old_result_protects_it(tmp_path, place):
    write_labels(LABELS, Target(tmp_path / "out.zarr"))
    (tmp_path / "out.zarr" / place).write_text("mine")
    assert_refused(tmp_path, Target(tmp_path / "out.zarr", overwrite=True), r"notes\.txt")


def test_a_foreign_zarr_store_is_never_replaced(tmp_path):
    zarr.open_group(tmp_path / "out.zarr").create_array("labels", data=LABELS)
    assert_refused(tmp_path, Target(tmp_path / "out.zarr", overwrite=True), "not as dkmeans wrote it")


@pytest.mark.parametrize("destination", ["real.zarr", "nowhere"])
def test_a_symbolic_link_is_never_replaced(tmp_path, destination):
    write_labels(LABELS, Target(tmp_path / "real.zarr"))
    (tmp_path / "link.zarr").symlink_to(tmp_path / destination)
    assert_refused(tmp_path, Target(tmp_path / "link.zarr", overwrite=True), "not as dkmeans wrote it")


@pytest.mark.parametrize(
    ("output", "source"),
    [("a.zarr", "a.zarr"), ("a.zarr", "a.zarr/labels"), ("a.zarr/b.npy", "a.zarr"), ("a.zarr", "link")],
)
def test_an_output_never_overlaps_the_input(tmp_path, output, source):
    write_labels(LABELS, Target(tmp_path / "a.zarr"))
    (tmp_path / "link").symlink_to(tmp_path / "a.zarr")
    assert_refused(tmp_path, Target(tmp_path / output, True, inputs=[tmp_path / source]), "overlaps")


def test_a_file_that_appears_during_the_write_is_kept(tmp_path):
    with pytest.raises(FileExistsError), Target(tmp_path / "out").file() as draft:  # noqa: PT012
        draft.write_text("ours")
        (tmp_path / "out").write_text("theirs")
    assert contents(tmp_path) == {tmp_path / "out": b"theirs"}


def test_a_copied_record_can_be_replaced(tmp_path):
    write_record(version(1), Target(tmp_path / "a"))
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    write_record(version(2), Target(tmp_path / "b", overwrite=True))
    assert read_record(tmp_path / "b").attributes == {"number": 2}


def test_the_early_check_names_a_missing_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no folder .*typo"):
        Target(tmp_path / "typo" / "out.zarr").check()


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_the_early_check_names_a_read_only_place(tmp_path):
    (tmp_path / "locked").mkdir(mode=0o555)
    with pytest.raises(PermissionError, match=r"Could not write .*locked/out\.zarr"):
        Target(tmp_path / "locked" / "out.zarr").check()


@pytest.mark.parametrize("name", NAMES)
def test_running_out_of_room_names_the_place_and_keeps_the_earlier_output(tmp_path, name):
    write_labels(LABELS, Target(tmp_path / name))
    before = contents(tmp_path)
    noise = np.random.default_rng(0).integers(2**30, size=50_000, dtype=np.int32)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"Could not write .*{name}") as raised:
            write_labels(noise, Target(tmp_path / name, overwrite=True))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert contents(tmp_path) == before


def test_messages_leave_out_the_credentials_of_a_url():
    assert str(Target("ftp://me:secret@example.invalid/out.zarr?token=secret")) == "ftp://example.invalid/out.zarr"


def rewrite_and_die(path, step, can_exchange):
    """Send SIGKILL to this process just before its `step`th change to the file system."""
    changes = iter(range(step))

    def watch(event, arguments):
        changing = event in ("os.rename", "os.remove", "os.rmdir") or (event == "open" and arguments[1] == "w")
        if changing and next(changes, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)

    if not can_exchange:
        atomic._exchange = lambda *paths: False
    sys.addaudithook(watch)
    write_record(version(2), Target(path, overwrite=True))


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_kill_at_any_step_leaves_the_old_or_the_new_output(tmp_path, can_exchange):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dkmeans.storage", "pytest"])
    path, seen = tmp_path / "out", []
    for step in range(100):
        write_record(version(1), Target(path, overwrite=True))
        assert not list(tmp_path.glob("*.partial-*"))
        writer = context.Process(target=rewrite_and_die, args=(path, step, can_exchange))
        writer.start()
        writer.join()
        record = read_record(path)
        seen.append(record.attributes["number"])
        assert (record.arrays["centers"] == seen[-1]).all()
        assert path.exists() or not can_exchange
        if writer.exitcode != -signal.SIGKILL:
            break
    assert writer.exitcode == 0
    assert seen == sorted(seen)
    assert min(seen.count(1), seen.count(2)) > 2
