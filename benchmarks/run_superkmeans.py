# /// script
# requires-python = "<3.14"
# dependencies = ["numpy", "superkmeans>=0.2"]
# ///
"""Time a fit of superkmeans, labels included. It has no build for dkmeans' Python, so it gets one of its own.

uv run run_superkmeans.py FOLDER K OPTIONS reads rows.npy there, writes centers.npy, and prints the seconds.
"""

import json
import sys
import time

import numpy as np
from superkmeans import SuperKMeans

# A process's first fit is slower, as its memory is fresh. So a fit this quick is run again, and the better one counts.
SECONDS_TO_REPEAT = 10


def fit(rows: np.ndarray, k: int, options: dict) -> np.ndarray:
    model = SuperKMeans(k, rows.shape[1], **options)
    centers = model.train(rows)
    model.assign_training_points(rows, centers)
    return centers


if __name__ == "__main__":
    folder, k, options = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
    rows = np.load(f"{folder}/rows.npy")
    fit(rows[:5000], 8, {"hierarchical": False})  # This starts its threads.
    times: list[float] = []
    while len(times) < 2 and sum(times) < SECONDS_TO_REPEAT:
        start = time.perf_counter()
        centers = fit(rows, k, options)
        times.append(time.perf_counter() - start)
    print(min(times))
    np.save(f"{folder}/centers.npy", centers)
