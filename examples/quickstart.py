"""Reduce a photograph to eight colours, from a Zarr store, on a local cluster."""

import tempfile
from pathlib import Path

import zarr
from distributed import Client
from matplotlib.figure import Figure
from sklearn.datasets import load_sample_image

from dkmeans import KMeans, open_data

# By default Dask serves its dashboard on every network interface.
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


def main() -> None:
    photo = load_sample_image("china.jpg")

    with tempfile.TemporaryDirectory() as folder, Client(n_workers=2, **LOOPBACK):
        store = f"{folder}/photo.zarr"
        zarr.create_array(store, data=photo, chunks=(128, 128, 3))

        model = KMeans(n_clusters=8, random_state=0).fit(open_data(store, features=2))
        labels = model.labels_.compute()

    print(f"{labels.size:,} pixels in {model.n_clusters} clusters, inertia {model.inertia_:.4g}")

    figure = Figure(figsize=(12, 4.4), layout="constrained")
    palette = model.cluster_centers_.round().astype("uint8")
    pictures = {"Original": photo, f"{model.n_clusters} colours": palette[labels]}
    for axes, (title, picture) in zip(figure.subplots(1, 2), pictures.items(), strict=True):
        axes.imshow(picture)
        axes.set_title(title)
        axes.set_axis_off()
    path = Path("output/quickstart.png")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path)
    print(f"Wrote {path}")


if __name__ == "__main__":  # Worker processes import this file.
    main()
