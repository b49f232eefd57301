"""Submit a fit and a sweep to a running Dask scheduler. To try it on one machine:

dask scheduler --host 127.0.0.1 --dashboard-address 127.0.0.1:8787 &
dask worker tcp://127.0.0.1:8786 --host 127.0.0.1 --dashboard-address 127.0.0.1:0 &
python examples/scheduler.py tcp://127.0.0.1:8786
"""

import argparse

import dask.array as da
import numpy as np
from distributed import Client

import dkmeans

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("address", help="such as tcp://127.0.0.1:8786")

with Client(parser.parse_args().address):
    # The workers make these five blobs. A path or URL that they can all read works the same way.
    rng = da.random.default_rng(0)
    X = da.concatenate([center + rng.normal(size=(60_000, 5)) for center in 10 * np.eye(5)])

    model = dkmeans.KMeans(n_clusters=5, random_state=0).fit(X)
    print(f"Cluster sizes {model.cluster_sizes_}, after {model.n_passes_} passes over the data\n")

    sweep = dkmeans.elbow(X, k=range(2, 9), random_state=0)
    print(sweep)
