"""From arguments to the data, the estimator's parameters and the targets, for every command."""

import re
from argparse import Namespace
from contextlib import AbstractContextManager, suppress
from pathlib import PurePosixPath

import dask
import numpy as np

from dkmeans.cli.terminal import Summary
from dkmeans.data import Data, listing, match, open_like, read_array
from dkmeans.data.formats import discover
from dkmeans.data.formats.folders import matching
from dkmeans.data.location import Location
from dkmeans.estimators import load_model
from dkmeans.estimators.methods import FittedMethods
from dkmeans.model.labelling import open_matching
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
    "missing",
    "memory_limit",
    "checkpoint",
    "random_state",
)


def open_input(args: Namespace, model: FittedMethods | None = None) -> Data:
    """Open the input as the options say, and otherwise as the training data of `model` was opened."""
    options = {name: getattr(args, name) for name in ("features", "nodata", "storage_options", "csv", "keep")}
    if model is None:
        return open_like(None, _source(args), weights=args.weights, **options)
    return open_matching(model.as_model(), _source(args), **options)


def _source(args: Namespace) -> str | list[str] | dict[str, str]:
    """Several inputs are more rows. With --stack they are more features, which the files' stems name."""
    if not args.stack:
        return args.input if len(args.input) > 1 else args.input[0]
    paths = _paths(args)
    if len(paths) == 1 and isinstance(files := discover(paths[0], args.storage_options)[0], list):  # a folder
        paths = files
    named = dict(
        zip(_own_words([PurePosixPath(str(Location.of(path, None))).stem for path in paths]), paths, strict=True)
    )
    if len(named) < len(paths):
        raise ValueError("--stack names each feature after its file, so no two files may have the same name.")
    return named


def _paths(args: Namespace) -> list[str]:
    """The inputs, with each pattern replaced by what it matches."""
    return [path for given in args.input for path in matching(Location.of(given, args.storage_options)) or [given]]


def _own_words(stems: list[str]) -> list[str]:
    """Less the words that all begin and end with, so that the next scene's bands have the same names.

    >>> _own_words(["T33_20240101_B04_10m", "T33_20240101_B08_10m"])
    ['B04', 'B08']
    >>> _own_words(["HLS.S30.2024153.v2.0.B04", "HLS.S30.2024153.v2.0.B8A"])
    ['B04', 'B8A']
    """
    words = [re.split(r"([_.])", stem) for stem in stems]  # with the marks between them
    for end, rest in (0, np.s_[2:]), (-1, np.s_[:-2]):
        while len(words) > 1 and min(map(len, words)) > 1 and len({each[end] for each in words}) == 1:
            words = [each[rest] for each in words]
    return ["".join(each) for each in words]


def running_where(args: Namespace) -> AbstractContextManager[object]:
    if args.workers is None and args.scheduler is None:
        return dask.config.set(scheduler="threads")
    from dkmeans.engine.cluster import running_on  # Imports distributed, which threads do not need.

    return running_on(workers=args.workers, scheduler=args.scheduler)


def parameters(args: Namespace) -> dict[str, object]:
    """The estimator's parameters that were given."""
    return {name: getattr(args, name) for name in _PARAMETERS if getattr(args, name, None) is not None}


def feature_weight(args: Namespace, data: Data) -> object:
    """What --feature-weight stands for: the cosine of the features' latitude, weights by name, or a stored array."""
    text, schema = args.feature_weight, data.schema
    if text is None:
        return None
    if text == "coslat":
        for name, (dim, values) in schema.levels().items():
            if name.lower() in ("lat", "latitude") and values is not None:
                return schema.spread(dim, np.cos(np.deg2rad(values)))
        raise ValueError("--feature-weight coslat needs features that have the coordinate 'lat' or 'latitude'.")
    with suppress(ValueError):
        return {name.strip(): float(value) for name, value in (pair.rsplit("=", 1) for pair in text.split(","))}
    return read_array(text, "feature_weight", args.storage_options)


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
    return Target(
        path,
        args.overwrite,
        args.storage_options,
        [
            *_paths(args),
            *filter(None, [getattr(args, "weights", None), getattr(args, "feature_weight", None), *others]),
        ],
    )


def describe_input(data: Data, n_missing: int) -> Summary:
    """What was used and what was left out."""
    n_rows = int(np.prod(data.shape)) - n_missing
    lines = {"rows": f"{n_rows:,}" + (f" ({n_missing:,} more left out as missing)" if n_missing else "")}
    lines["features"] = str(data.n_features) + (f": {listing(data.feature_names, str)}" if data.feature_names else "")
    if data.skipped:
        lines["skipped"] = listing(data.skipped, str)
    return Summary({"n_rows": n_rows, "n_missing": n_missing, "skipped": list(data.skipped)}, lines)
