import contextlib
import io
import itertools
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import dask
import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest

from dkmeans.data import open_data


@pytest.fixture
def blocks():
    """Read every block of an input."""

    def blocks(source, max_rows=17, get=dask.get, **companions):
        partition = open_data(source).partition(max_rows, **companions)
        tasks = {task.key: task for task in partition.tasks}
        return get(partition.graph | tasks, list(tasks))

    return blocks


@pytest.fixture
def rows(blocks):
    """Read the rows of an input that are present, in input order, checking what the kernels rely on."""

    def rows(source, *args, **kwargs):
        data = open_data(source)
        parts = blocks(data, *args, **kwargs)
        for block in parts:
            assert block.values.flags.c_contiguous
            assert block.values.flags.aligned
            assert block.values.dtype == data.dtype
            assert block.values.dtype.isnative
        order = np.argsort(np.concatenate([block.positions() for block in parts]))
        return np.concatenate([block.values for block in parts])[order]

    return rows


@pytest.fixture
def stored(tmp_path):
    """Give a pandas dataframe as another kind of table."""
    numbers = itertools.count()

    def stored(form, frame):
        path = tmp_path / f"table-{next(numbers)}.{form}"
        if form in ("polars", "arrow", "delta", "lance"):
            frame = pa.Table.from_pandas(frame, preserve_index=False)
        if form in ("pandas", "arrow"):
            return frame
        if form == "polars":
            return pytest.importorskip("polars").from_arrow(frame)
        if form == "dask":
            return dd.from_map(lambda part: part, [frame[:0], frame[:20], frame[:0], frame[20:]])
        if form == "folder":
            dd.from_pandas(frame, npartitions=12, sort=False).to_parquet(path)
        elif form in ("parquet", "dataset"):
            frame.to_parquet(path, row_group_size=7)
        elif form == "delta":
            pytest.importorskip("deltalake").write_deltalake(path, frame)
        elif form == "lance":
            pytest.importorskip("lance").write_dataset(frame, path, max_rows_per_file=25)
        else:
            frame.to_csv(path)
        return pa.dataset.dataset(path) if form == "dataset" else path

    return stored


@pytest.fixture
def web(tmp_path):
    """A web server for `tmp_path` that lists no folders and counts the bytes it sends. Ranges can be turned off."""
    state = SimpleNamespace(sent=0, ranges=True)

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

        def log_message(self, *_):
            pass

        def list_directory(self, _path):
            self.send_error(404)

        def send_head(self):
            asked, path = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or ""), tmp_path / self.path[1:]
            if not (state.ranges and asked and path.is_file()):
                return super().send_head()
            with path.open("rb") as file:
                file.seek(int(asked[1]) if asked[1] else -int(asked[2]), 0 if asked[1] else 2)
                body = file.read(int(asked[2]) + 1 - file.tell() if asked[1] and asked[2] else -1)
            self.send_response(206)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return io.BytesIO(body)

        def copyfile(self, source, out):
            state.sent += len(body := source.read())
            with contextlib.suppress(ConnectionError):
                out.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        yield state
        server.shutdown()


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(100, 4))


@pytest.fixture
def cube():
    """Band-first, with -9999 in one band of two pixels."""
    values = np.random.default_rng(0).integers(1, 1000, (3, 20, 30)).astype(np.int16)
    values[0, 2, 3] = values[2, 19, 29] = -9999
    return values


@pytest.fixture
def pixels(cube):
    """The rows of `cube` that hold no -9999."""
    flat = cube.reshape(3, -1).T
    return flat[(flat != -9999).all(axis=1)]
