"""Find out how many blobs there are."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

import dkmeans

X, _ = make_blobs(20_000, centers=7, random_state=146)

sweep = dkmeans.elbow(X, k=range(2, 15), random_state=0)
print(sweep)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
dkmeans.plot.elbow(sweep, left)
dkmeans.plot.clusters(sweep.model(sweep.best_k), X, right)  # The sweep kept every model.

Path("output").mkdir(exist_ok=True)
figure.savefig("output/elbow.png")
