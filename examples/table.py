"""Group the wines of a Parquet file by their chemistry, whatever the units of its columns."""

import tempfile
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_wine

from dkmeans import KMeans, plot

wines, cultivar = load_wine(return_X_y=True, as_frame=True)
wines["cultivar"] = cultivar.map({0: "A", 1: "B", 2: "C"})  # A text column is no feature.

with tempfile.TemporaryDirectory() as folder:
    path = f"{folder}/wines.parquet"
    wines.to_parquet(path)

    # Without standardizing, proline (in the hundreds) would decide alone.
    model = KMeans(n_clusters=3, standardize=True, random_state=0).fit(path)
    wines["cluster"] = model.labels_.compute()
    axes = plot.clusters(model, path)

centers = pd.DataFrame(model.cluster_centers_, columns=model.feature_names_in_)
print(centers.T.round(2), end="\n\n")  # In the table's own units.
print(pd.crosstab(wines.cultivar, wines.cluster))

Path("output").mkdir(exist_ok=True)
axes.figure.savefig("output/table.png")
