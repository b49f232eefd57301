"""Reading: each format beside its usual reader, and many files beside one store."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import rioxarray
import sklearn.cluster
import xarray as xr

from benchmarks import datasets
from benchmarks.harness import Row, Setting, comparison, duel
from benchmarks.stores import K, seconds_an_iteration
from dkmeans import KMeans, open_data


def _scene(setting: Setting, bands: int) -> xr.DataArray:
    side = int(setting.rows(9e6) ** 0.5)
    pixels = datasets.blobs(side * side, bands, K)
    values = (1 + 4000 * (pixels - pixels.min()) / np.ptp(pixels)).astype(np.int16).T.reshape(bands, side, side)
    coords = {"band": 1 + np.arange(bands), "y": -10.0 * np.arange(side), "x": 10.0 * np.arange(side)}
    return xr.DataArray(values, coords, attrs={"_FillValue": 0}).rio.write_crs(32633)


def _read(source: object, **options: object) -> None:
    """Open an input and read every block of it, on this thread."""
    data = open_data(source, **options)
    for task in data.partition((32 << 20) // (data.n_features * data.dtype.itemsize)).tasks:
        task()


def formats(setting: Setting) -> Iterator[Row]:
    """A CSV file to labels; and other files to rows, on one thread, beside the libraries that decode them."""
    for count in (1e6, 4e6) if setting.wants("CSV") else ():
        rows, path = datasets.blobs(setting.rows(count), 8, 8), setting.scratch / "rows.csv"
        pyarrow.csv.write_csv(pa.table(dict(zip("abcdefgh", rows.T, strict=True))), path)
        yield duel(
            f"CSV to labels, {count / 1e6:.0f}M x 8, k=8",
            lambda path=path: KMeans(8, random_state=0).fit_predict(path).compute(),
            "pandas and scikit-learn",
            lambda path=path: sklearn.cluster.KMeans(8, random_state=0).fit_predict(pd.read_csv(path)),
            setting.repeats,
        )
    if not setting.wants("packed"):
        return
    scene = _scene(setting, 6).assign_attrs(scale_factor=np.float32(1e-4))
    scene.rio.to_raster(tiff := setting.scratch / "scene.tif", tiled=True)
    scene.to_netcdf(netcdf := setting.scratch / "scene.nc", engine="h5netcdf")

    def by_xarray(opener: partial) -> np.ndarray:
        with opener() as decoded:
            pixels = decoded.values.reshape(len(decoded), -1)
        return np.ascontiguousarray(pixels.T[~np.isnan(pixels).any(axis=0)])

    openers = {
        tiff: partial(rioxarray.open_rasterio, tiff, mask_and_scale=True),
        netcdf: partial(xr.open_dataarray, netcdf, engine="h5netcdf", decode_coords="all"),
    }
    for file, opener in openers.items():
        ours, theirs = partial(_read, file, features="band"), partial(by_xarray, opener)
        yield duel(f"packed {file.suffix} to rows, 9M x 6", ours, "xarray's decoding", theirs, setting.repeats)


def many_files(setting: Setting) -> Iterator[Row]:
    """An iteration that keeps nothing in memory. Within 20% of one store is a speed-up of 0.83 or more."""

    def compare(case: str, many: object, stores: dict[str, object], start: np.ndarray) -> Iterator[Row]:
        sources = [open_data(source) for source in (many, *stores.values())]
        once = partial(seconds_an_iteration, start=start, iterations=4, memory_limit=0)
        turns = [list(map(once, sources)) for _ in range(setting.repeats)]
        ours, *others = map(statistics.median, zip(*turns, strict=True))
        return (comparison(case, ours, name, theirs) for name, theirs in zip(stores, others, strict=True))

    if setting.wants("shards"):
        rows, folder = datasets.blobs(setting.rows(16e6), 16, K), setting.scratch / "shards"
        folder.mkdir()
        for number, shard in enumerate(np.array_split(rows, min(1000, len(rows) // 100))):
            np.save(folder / f"{number}.npy", shard)
        np.save(whole := setting.scratch / "whole.npy", rows)
        stores = {"one Zarr store": datasets.to_zarr(setting.scratch / "whole.zarr", rows), "one .npy": whole}
        yield from compare("1,000 .npy shards, 16M x 16", folder, stores, rows[:K])
    if setting.wants("bands"):
        scene = _scene(setting, 10)
        files = {f"B{number}": setting.scratch / f"B{number}.tif" for number in range(10)}
        for band, file in zip(scene, files.values(), strict=True):
            band.rio.to_raster(file, tiled=True)
        scene.rio.to_raster(whole := setting.scratch / "scene.tif", tiled=True, interleave="band")
        yield from compare("ten band files, 9M x 10", files, {"one GeoTIFF": whole}, scene.values[:, 0, :K].T)
        # The least blocks above are one tile of each file. On the default limit, a file is opened less often.
        model = KMeans.from_centers(scene.values[:, 0, :K].T)
        many, one = (lambda source=source: model.predict(source).compute() for source in (files, whole))
        yield duel("the same, `predict` on the default limit", many, "one GeoTIFF", one, setting.repeats)
