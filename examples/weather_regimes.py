"""The recurring patterns of a field over the sea: each day is a row, and each cell a feature. As one command:

dkmeans fit pressure.nc --features lat,lon --feature-weight coslat -k 4 -o result.zarr
"""

import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from dkmeans import KMeans, metrics, open_data, plot

rng = np.random.default_rng(0)
lat, lon = np.arange(20, 91, 2.5), np.arange(-80, 41, 2.5)
patterns = gaussian_filter(rng.normal(size=(4, len(lat), len(lon))), (0, 5, 5)) * 150
regime = np.repeat(rng.integers(4, size=200), 5)  # Each lasts five days.
days = np.datetime64("2020-01-01", "s") + np.timedelta64(1, "D") * np.arange(len(regime))
pressure = xr.DataArray(rng.normal(patterns[regime], 5), {"time": days, "lat": lat, "lon": lon}, name="anomaly")
land = (pressure.lon > -5) & (pressure.lat < 60)

with tempfile.TemporaryDirectory() as folder:
    pressure.where(~land).to_netcdf(path := f"{folder}/pressure.nc", engine="h5netcdf")

    # Cells shrink towards the pole, and should count for less. The land, which no day has, is set aside.
    model = KMeans(n_clusters=4, feature_weight=np.cos(np.deg2rad(pressure.lat)), random_state=0)
    labels = model.fit_predict(open_data(path, features=["lat", "lon"])).compute()

score = metrics.adjusted_rand_score(regime, labels)
print(labels.to_series().value_counts().to_string(), f"Agreement with the true regimes: {score:.3f}", sep="\n")

Path("output").mkdir(exist_ok=True)
plot.profiles(model).figure.savefig("output/weather_regimes.png")
