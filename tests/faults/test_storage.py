"""Storage that is slow, unreliable or damaged."""

import itertools

import numpy as np
import zarr

from dkmeans import KMeans, load_model, open_data
from dkmeans.cli import main
from tests.faults.cluster import assert_same_fit, contents, noise
from tests.faults.proxy import proxy_to

X = np.random.default_rng(0).normal(size=(3200, 4))


def fit(rows):
    return KMeans(3, init=X[:3], max_iter=2).fit(rows)


def upload(s3, chunk_rows):
    url = f"{s3.url}/rows.zarr"
    zarr.create_array(url, data=X, chunks=(chunk_rows, 4), storage_options=s3.storage_options)
    return url


def test_reads_from_a_distant_store_overlap(s3):
    url = upload(s3, 100)
    with proxy_to(s3, latency=0.05) as (proxy, options):
        data = open_data(url, storage_options=options)
        proxy.overlaps.clear()
        assert_same_fit(fit(data), fit(X))
    assert len(proxy.overlaps) == 32 + 1  # Each chunk, and the metadata to see that it is unchanged.
    assert max(proxy.overlaps) >= 4


def test_transient_errors_are_survived(s3):
    url, kinds = upload(s3, 400), itertools.cycle([500, 503, "hang up", "cut short"])
    with proxy_to(s3, fault=lambda path: next(kinds) if "/c/" in path else None) as (proxy, options):
        fit(open_data(url, storage_options=options)).save(f"{s3.url}/model.zarr", storage_options=options)
        assert_same_fit(load_model(f"{s3.url}/model.zarr", storage_options=options), fit(X))
    assert len(proxy.faults) >= 8 + 3 + 3  # chunks read, and arrays written and read


def test_a_truncated_chunk_is_named_and_nothing_is_touched(tmp_path, shared_client, capsys):
    store, output = tmp_path / "rows.zarr", tmp_path / "out.zarr"
    noise(store)
    fit(X).save(output)
    (store / "c/7/0").write_bytes((store / "c/7/0").read_bytes()[:1000])
    before, address = contents(tmp_path), shared_client.scheduler.address
    assert main(f"fit {store} -k 2 -o {output} --overwrite --scheduler {address}".split()) == 1
    assert f"Cannot decode chunk c/7/0 of {store}" in capsys.readouterr().err
    assert contents(tmp_path) == before
