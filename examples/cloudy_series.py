"""Kinds of sea by how they change, where clouds hide a third of each day. As one command:

dkmeans fit ocean.zarr --features time --missing partial --standardize -k 3 -o result.zarr
"""

import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from dkmeans import KMeans, metrics, open_data, plot

rng, days = np.random.default_rng(0), np.arange(12)
depth = gaussian_filter(rng.normal(size=(120, 160)), 10)
kind = np.digitize(depth, np.quantile(depth, [1 / 3, 2 / 3]))
blooms = np.stack([np.exp(-((days - 3) ** 2) / 6), np.exp(-((days - 8) ** 2) / 6), 0 * days], axis=1)
haze = gaussian_filter(rng.normal(size=(12, 120, 160)), (0, 6, 6))

dims, coords = ("time", "y", "x"), {"time": np.datetime64("2024-04-01", "s") + np.timedelta64(5, "D") * days}
chlorophyll, sediment = rng.normal(1 + 5 * blooms[:, kind], 0.3), rng.normal(20 + 9 * blooms[:, kind], 2)
ocean = xr.Dataset({"chl": (dims, chlorophyll), "tsm": (dims, sediment)}, coords).where(haze < np.quantile(haze, 2 / 3))

with tempfile.TemporaryDirectory() as folder:
    ocean.to_zarr(path := f"{folder}/ocean.zarr", consolidated=False)

    # Each pixel has 24 features, both variables on every day, and is measured by those that it has.
    model = KMeans(n_clusters=3, missing="partial", standardize=True, random_state=0)
    model.fit(open_data(path, features="time"))
    score = metrics.adjusted_rand_score(kind, model.labels_)

print(f"{(haze < np.quantile(haze, 2 / 3)).all(axis=0).mean():.1%} of the pixels are never under cloud.")
print(f"Agreement with the true kinds: {score:.3f}")

Path("output").mkdir(exist_ok=True)
plot.profiles(model).figure.savefig("output/cloudy_series.png")
