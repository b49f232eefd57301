"""Find the near-duplicates in a folder of embeddings. Only rows of the same cluster need to be compared."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from dkmeans import KMeans

SIMILARITY = 0.999


def write_shards(folder: Path) -> None:
    """Make up 20,000 embeddings on 40 topics. Every hundredth is a close copy of one in another shard."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(40, 64))[rng.integers(40, size=20_000)] + 0.5 * rng.normal(size=(20_000, 64))
    vectors[::100] = np.roll(vectors, 5001, axis=0)[::100] + 0.005 * rng.normal(size=(200, 64))
    table = pd.DataFrame({"id": [f"doc-{row}" for row in range(20_000)], "embedding": list(vectors.astype("f4"))})
    folder.mkdir()
    for number in range(4):
        table[5000 * number : 5000 * (number + 1)].to_parquet(folder / f"{number}.parquet", index=False)


def repeats_in(cluster: pd.DataFrame) -> pd.Series:
    """The ids of the rows that are nearly the same as an earlier one."""
    vectors = np.stack(cluster.embedding)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return cluster.id[np.tril(vectors @ vectors.T > SIMILARITY, -1).any(axis=1)]


with tempfile.TemporaryDirectory() as scratch:
    shards, clusters = Path(scratch, "shards"), Path(scratch, "clusters")
    write_shards(shards)

    model = KMeans(n_clusters=40, metric="cosine", random_state=0).fit(shards)
    model.predict_to(shards, clusters, keep=["id", "embedding"], by_cluster=True)
    duplicates = pd.concat(repeats_in(pd.read_parquet(folder)) for folder in clusters.glob("label=*"))

print(f"{len(duplicates)} near-duplicates, such as {', '.join(sorted(duplicates)[:3])}")
