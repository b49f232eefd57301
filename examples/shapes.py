"""KMeans draws straight borders. SpectralKMeans follows the gaps in the data."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs, make_circles, make_moons

from dkmeans import KMeans, SpectralKMeans, metrics, plot

shapes = {
    "blobs": make_blobs(3000, centers=3, random_state=1),
    "rings": make_circles(3000, noise=0.06, factor=0.5, random_state=0),
    "moons": make_moons(3000, noise=0.07, random_state=0),
}

figure, grid = plt.subplots(2, 3, figsize=(10, 6), layout="constrained")
for row, estimator in zip(grid, [KMeans, SpectralKMeans], strict=True):
    for axes, (name, (X, truth)) in zip(row, shapes.items(), strict=True):
        model = estimator(n_clusters=len(set(truth)), random_state=0).fit(X)
        score = metrics.adjusted_rand_score(truth, model.labels_)
        print(f"{estimator.__name__} on {name}: adjusted Rand index {score:z.2f}")

        plot.clusters(model, X, axes)
        axes.set_title(f"{estimator.__name__}, ARI {score:z.2f}")
        axes.set_axis_off()

Path("output").mkdir(exist_ok=True)
figure.savefig("output/shapes.png")
