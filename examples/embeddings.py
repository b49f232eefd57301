"""Train the lists of a faiss IVF index with dkmeans, and compare it with faiss's own training.

python embeddings.py [VECTORS.npy [LISTS]]

Without a file it takes patches of a photograph. Vectors are compared by their cosine. It needs faiss-cpu.
"""

import sys

import faiss
import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.preprocessing import normalize

import dkmeans

if len(sys.argv) > 1:
    vectors = np.load(sys.argv[1], mmap_mode="r")[:1_000_000]
else:
    photograph = load_sample_image("china.jpg").mean(axis=2)
    vectors = extract_patches_2d(photograph, (8, 8), max_patches=40_000, random_state=0).reshape(-1, 64)
    vectors = (vectors - vectors.mean(axis=1, keepdims=True))[vectors.std(axis=1) > 1]
vectors = normalize(np.random.default_rng(0).permutation(vectors).astype(np.float32))
queries, vectors = vectors[:2000], vectors[2000:]
n_lists, d = int(sys.argv[2]) if len(sys.argv) > 2 else 256, vectors.shape[1]
nearest = faiss.knn(queries, vectors, 10)[1]


def curve(index):
    """The rows that a query scans, and the share of its ten nearest that it finds, as it probes more lists."""
    index.add(vectors)
    scanned, recall = [], []
    for index.nprobe in 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64:
        faiss.cvar.indexIVF_stats.reset()
        found = index.search(queries, 10)[1]
        scanned.append(faiss.cvar.indexIVF_stats.ndis / len(queries))
        recall.append((found[:, :, None] == nearest[:, None]).any(axis=1).mean())
    return scanned, recall


theirs = faiss.IndexIVFFlat(faiss.IndexFlatIP(d), d, n_lists, faiss.METRIC_INNER_PRODUCT)
theirs.train(vectors)

quantizer = faiss.IndexFlatIP(d)
quantizer.add(dkmeans.KMeans(n_lists, metric="cosine", random_state=0).fit(vectors).cluster_centers_)
ours = faiss.IndexIVFFlat(quantizer, d, n_lists, faiss.METRIC_INNER_PRODUCT)  # A full quantizer needs no training.

recalls = [0.8, 0.9, 0.95]
rows_scanned = {}
print("rows scanned for a recall of", *recalls)
for name, index in ("faiss", theirs), ("dkmeans", ours):
    scanned, recall = curve(index)
    rows_scanned[name] = np.interp(recalls, recall, scanned)
    print(f"{name:8}", *rows_scanned[name].round().astype(int))
