"""Customer segments from a folder of monthly CSV files. As one command:

dkmeans fit monthly/ --standardize --keep customer -k 3 -o result.zarr --labels segments.csv
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from dkmeans import KMeans, plot

# The age, spending and visits of a typical customer of each segment.
TYPICAL = np.array([[25, 300, 2], [45, 5000, 20], [62, 1200, 8]])

rng = np.random.default_rng(0)
Path("output").mkdir(exist_ok=True)

with tempfile.TemporaryDirectory() as folder:
    for month in range(1, 13):
        values = TYPICAL[rng.integers(3, size=500)] * rng.lognormal(0, 0.1, (500, 3))
        table = pd.DataFrame(values.round(2), columns=["age", "spending", "visits"])
        table["customer"] = [f"C{month:02}{number:03}" for number in range(500)]
        table[rng.permutation(table.columns)].to_csv(f"{folder}/2024-{month}.csv", index=False)  # in any order

    model = KMeans(n_clusters=3, standardize=True, random_state=0).fit(folder)
    model.predict_to(folder, "output/segments.csv", keep=["customer"], overwrite=True)

centers = model.centers_as_xarray().to_pandas()[["age", "spending", "visits"]].sort_values("age")
print(centers.round(1))
plot.profiles(model).figure.savefig("output/segments.png")
