"""Land cover from a file a band to a GeoTIFF. As one command:

dkmeans fit B03.tif B04.tif B08.tif --stack -k 4 -o result.zarr --labels cover.tif
"""

import tempfile
from pathlib import Path

import numpy as np
import rasterio
from scipy.ndimage import gaussian_filter

from dkmeans import KMeans, plot

# The reflectance of water, sand, grass and forest in three bands of Sentinel-2, times 10,000.
SPECTRA = {"B03": [600, 2400, 1100, 500], "B04": [400, 2900, 900, 300], "B08": [200, 3300, 4200, 2800]}
GRID = {"width": 400, "height": 300, "crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 42e5)}

rng = np.random.default_rng(0)
height = gaussian_filter(rng.normal(size=(300, 400)), 14)
cover = np.digitize(height, np.quantile(height, [0.35, 0.45, 0.75]))
Path("output").mkdir(exist_ok=True)

with tempfile.TemporaryDirectory() as folder:
    bands = {name: f"{folder}/{name}.tif" for name in SPECTRA}
    for name, path in bands.items():
        with rasterio.open(path, "w", count=1, dtype="uint16", **GRID) as file:
            file.write(rng.normal(np.take(SPECTRA[name], cover), 100).clip(1), 1)

    model = KMeans(n_clusters=4, random_state=0).fit(bands)  # A dict gives one feature an entry.
    model.predict_to(bands, "output/land_cover.tif", overwrite=True)
    axes = plot.label_map(model.labels_)

print(model.centers_as_xarray().to_pandas().round())
axes.figure.savefig("output/land_cover.png")
