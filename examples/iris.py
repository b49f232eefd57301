"""Cluster Fisher's irises, and score the clusters against the species."""

from pathlib import Path

from sklearn.datasets import load_iris

from dkmeans import KMeans, metrics, plot

X, species = load_iris(return_X_y=True)

model = KMeans(n_clusters=3, random_state=0).fit(X)

# Of the pairs of flowers that share a species or a cluster, the part that shares both.
jaccard = metrics.pair_jaccard_score(species, model.labels_)
print(f"Jaccard        {jaccard:.4f}")
print(f"adjusted Rand  {metrics.adjusted_rand_score(species, model.labels_):.4f}")
print(f"silhouette     {metrics.silhouette_score(X, model.labels_):.4f}")

axes = plot.clusters(model, X)
axes.set_title(f"Iris: Jaccard score {jaccard:.3f}")

Path("output").mkdir(exist_ok=True)
axes.figure.savefig("output/iris.png")
