"""From arguments to the data, the estimator's parameters and the targets, for every command."""

from argparse import Namespace
from typing import Any

import numpy as np

from dkmeans.cli.terminal import Summary
from dkmeans.data import Data, listing, match, open_like
from dkmeans.data.location import Location
from dkmeans.estimators import load_model
from dkmeans.model.parameters import INITS
from dkmeans.storage import Target

_PARAMETERS = (
    "metric",
    "init",
    "batch_size",
    "n_landmarks",
    "n_init",
    "max_iter",
    "tol",
    "standardize",
    "memory_limit",
    "checkpoint",
    "random_state",
)


def open_input(args: Namespace, model: Any = None) -> Data:
    """Open the input as the options say, and otherwise as the training data of `model` was opened."""
    options = {name: getattr(args, name) for name in ("features", "nodata", "storage_options", "csv", "keep")}
    return open_like(model.schema_ if model else None, args.input, **options)


def parameters(args: Namespace) -> dict[str, Any]:
    """The estimator's parameters that were given."""
    return {name: getattr(args, name) for name in _PARAMETERS if getattr(args, name, None) is not None}


def read_centers(location: Location, data: Data) -> np.ndarray:
    """The centers in a .npy file, or those of an earlier result with their features in the order of `data`."""
    filesystem, path = location.resolve()
    if not filesystem.exists(path):
        raise FileNotFoundError(f"--init takes {', '.join(INITS)} or a file, and there is no {location}.")
    if location.suffix == ".npy":
        with location.open() as file:
            return np.load(file)
    model = load_model(location.url, storage_options=location.options)
    order = match(data.schema, model.schema_)
    return model.cluster_centers_ if order is None else model.cluster_centers_[:, order]


def target_for(path: str, args: Namespace, *others: str | None) -> Target:
    """The output at `path`, which must stay clear of the input and of `others`."""
    return Target(path, args.overwrite, args.storage_options, [args.input, *filter(None, others)])


def describe_input(data: Data, n_missing: int) -> Summary:
    """What was used and what was left out."""
    n_rows = int(np.prod(data.shape)) - n_missing
    lines = {"rows": f"{n_rows:,}" + (f" ({n_missing:,} more left out as missing)" if n_missing else "")}
    lines["features"] = str(data.n_features) + (f": {listing(data.feature_names, str)}" if data.feature_names else "")
    if data.skipped:
        lines["skipped"] = listing(data.skipped, str)
    return Summary({"n_rows": n_rows, "n_missing": n_missing, "skipped": list(data.skipped)}, lines)
