"""What each parameter may be, checked before any row is read."""

import numbers
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dkmeans.algorithms.geometry import METRICS
from dkmeans.data import Data, FeatureSchema, match
from dkmeans.engine import parse_limit
from dkmeans.errors import Parameter, ParameterError

# Clusters x features. Each task handles a few float64 arrays of this size: 1 GiB apiece at the limit.
MAX_CENTER_VALUES = 1 << 27

RandomState = int | np.random.RandomState | np.random.Generator | None

INITS = ("k-means||", "k-means++", "random")
MISSING = ("auto", "drop", "partial")
# A weight such as the cosine of a pole's latitude may round to below zero, by up to this share of the largest.
_ROUNDING = 1e-6


def is_count(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 1


def _is_flag(value: object) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


_COUNT = "a whole number of at least 1"
_COUNT_OR_AUTO = f"'auto' or {_COUNT}", lambda value: _is_auto(value) or is_count(value)
# For each parameter: what it must be, in words for the error message, and the test of that.
_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "n_clusters": (_COUNT, is_count),
    "metric": (f"one of {', '.join(map(repr, METRICS))}", lambda value: isinstance(value, str) and value in METRICS),
    "init": (
        f"{', '.join(map(repr, INITS))} or an array of centers",
        lambda value: value in INITS if isinstance(value, str) else np.ndim(value) > 0,
    ),
    "n_init": _COUNT_OR_AUTO,
    "batch_size": _COUNT_OR_AUTO,
    "n_landmarks": _COUNT_OR_AUTO,
    "n": (_COUNT, is_count),
    "max_iter": (_COUNT, is_count),
    "tol": ("a number of at least 0", lambda value: isinstance(value, numbers.Real) and 0 <= float(value) < np.inf),
    "standardize": ("True or False", _is_flag),
    "missing": ("'auto', 'drop' or 'partial'", lambda value: isinstance(value, str) and value in MISSING),
    "memory_limit": ("", lambda value: _is_auto(value) or parse_limit(value) >= 0),  # It raises its own error.
    "checkpoint": ("a path", lambda value: value is None or isinstance(value, str | os.PathLike)),
    "callback": ("a function", lambda value: value is None or callable(value)),
    "verbose": ("'auto', True or False", lambda value: _is_auto(value) or isinstance(value, int | np.bool_)),
}
PARAMETERS = {*_RULES, "feature_weight", "random_state"}


def check_parameters(parameters: Mapping[str, object]) -> None:
    for name, value in parameters.items():
        if name in _RULES:
            expected, is_valid = _RULES[name]
            if not is_valid(value):
                raise ParameterError(Parameter(name), f" must be {expected}; got {value!r}.")
    if parameters.get("missing") == "partial" and (metric := parameters["metric"]) != "euclidean":
        raise ParameterError(Parameter("missing", "partial"), " has no meaning for ", Parameter("metric", metric), ".")


def feature_weights(given: object, data: Data) -> np.ndarray | None:
    """The parameter `feature_weight`, as a weight for each feature of `data`."""
    if given is None:
        return None
    weights = data.schema.align(given, "feature_weight")
    if not (np.isfinite(weights).all() and weights.max() > 0 and weights.min() >= -_ROUNDING * weights.max()):
        raise ParameterError(Parameter("feature_weight"), " must be finite, not negative, and not all zero.")
    return weights.clip(min=0)


def check_size(k: int, n_features: int) -> None:
    if int(k) * n_features > MAX_CENTER_VALUES:
        raise ValueError(
            f"{k:,} clusters of {n_features:,} features make {int(k) * n_features:,} values, "
            f"and the limit is {MAX_CENTER_VALUES:,}."
        )


def given_centers(init: object, k: int, data: Data) -> np.ndarray | None:
    """The starting centers, or None if `init` names a seeding. A dataframe's columns are matched by name."""
    if isinstance(init, str):
        return None
    centers, n_features = np.array(init, dtype=np.float64, order="C"), data.n_features
    if centers.shape != (k, n_features):
        raise ValueError(
            f"The shape of the initial centers {centers.shape} does not match the number of clusters "
            f"and of features, {(k, n_features)}."
        )
    absent = np.isnan(centers).all(axis=0)  # Such a feature may be set aside, as in the fit that these come from.
    if absent.all() or not (np.isfinite(centers).all(axis=0) | absent).all():
        raise ValueError("The initial centers contain NaN or infinity.")
    order = match(data.schema, FeatureSchema(keys=tuple(map(str, getattr(init, "columns", ())))))
    return centers if order is None else centers.take(order, axis=1)


def generator(random_state: RandomState) -> np.random.Generator:
    """As in scikit-learn, None follows `numpy.random.seed`."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, numbers.Integral):
        if random_state < 0:
            raise ParameterError(Parameter("random_state"), f" must not be negative; got {random_state}.")
        return np.random.default_rng(int(random_state))
    if not (random_state is None or isinstance(random_state, np.random.RandomState)):
        raise ValueError(f"random_state must be a whole number, a RandomState or a Generator; got {random_state!r}.")
    return np.random.default_rng((random_state or np.random).randint(2**32, size=4, dtype=np.uint32))
