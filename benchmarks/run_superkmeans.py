# /// script
# requires-python = "<3.14"
# dependencies = ["numpy", "superkmeans>=0.2"]
# ///
"""Time one fit of superkmeans, labels included. It has no build for dkmeans' Python, so it gets one of its own.

uv run run_superkmeans.py FOLDER K OPTIONS reads rows.npy there, writes centers.npy, and prints the seconds.
"""

import json
import sys
import time

import numpy as np
from superkmeans import SuperKMeans


def fit(rows: np.ndarray, k: int, options: dict) -> np.ndarray:
    model = SuperKMeans(k, rows.shape[1], **options)
    centers = model.train(rows)
    model.assign_training_points(rows, centers)
    return centers


if __name__ == "__main__":
    folder, k, options = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
    rows = np.load(f"{folder}/rows.npy")
    fit(rows[:5000], 8, {"hierarchical": False})  # This starts its threads.
    start = time.perf_counter()
    centers = fit(rows, k, options)
    print(time.perf_counter() - start)
    np.save(f"{folder}/centers.npy", centers)
