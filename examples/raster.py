"""Learn the land cover of one satellite scene and map another, with no flattening or masking."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from dkmeans import KMeans, open_data, plot

CLOUD = -9999
# Green, red and near-infrared reflectance of water, sand, grass and forest, times 10,000.
SPECTRA = np.array([[600, 400, 200], [2400, 2900, 3300], [1100, 900, 4200], [500, 300, 2800]])


def write_scene(path: str, seed: int) -> None:
    """Make up a band-first int16 scene with 30 m pixels and a few clouds."""
    rng = np.random.default_rng(seed)
    height, haze = gaussian_filter(rng.normal(size=(2, 300, 400)), (0, 14, 14))
    cover = np.digitize(height, np.quantile(height, [0.35, 0.45, 0.75]))
    bands = rng.normal(SPECTRA.T[:, cover], 150).astype("int16")
    bands[:, haze > np.quantile(haze, 0.95)] = CLOUD
    coords = {"y": 4_200_000 - 30 * np.arange(300), "x": 500_000 + 30 * np.arange(400)}
    xr.Dataset({"reflectance": (("band", "y", "x"), bands)}, coords).to_zarr(path, consolidated=False)


with tempfile.TemporaryDirectory() as folder:
    first, second = f"{folder}/first.zarr", f"{folder}/second.zarr"
    write_scene(first, seed=0)
    write_scene(second, seed=1)

    model = KMeans(n_clusters=4, random_state=0).fit(open_data(first, features="band", nodata=CLOUD))
    labels = model.predict(second)  # The model remembers the band axis and the nodata value.

    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
    plot.label_map(model.labels_, left).set_title("fitted")
    plot.label_map(labels, right).set_title("predicted")

print(f"{model.n_missing_:,} pixels were under cloud. The spectra found:")
print(model.cluster_centers_.round())

Path("output").mkdir(exist_ok=True)
figure.savefig("output/raster.png")
