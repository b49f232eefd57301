"""Estimators to and from the stored format."""

import functools
import os
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, cast

import numpy as np

from dkmeans.algorithms.geometry import METRICS
from dkmeans.data import FeatureSchema
from dkmeans.data.location import Location
from dkmeans.estimators.deferred import Deferred
from dkmeans.model.parameters import PARAMETERS
from dkmeans.storage import Record, read_record

if TYPE_CHECKING:
    from dkmeans.estimators.base import CenterModel

MODULES = {
    "KMeans": "dkmeans.estimators.kmeans",
    "MiniBatchKMeans": "dkmeans.estimators.minibatch",
    "SpectralKMeans": "dkmeans.estimators.spectral",
}
# They belong to one call, and the path of a checkpoint may hold credentials.
_UNSTORED_PARAMETERS = ("callback", "checkpoint")
_PARAMETER_ARRAY = "parameter_"  # the prefix of an array that is a parameter, such as `init`


def as_record(model: "CenterModel") -> Record:
    """The class, parameters and fitted attributes of `model`: all of it but `labels_`."""
    model.as_model()  # Raises if it is not fitted.
    parameters: dict[str, object] = {}
    attributes: dict[str, object] = {"estimator": _public_name(model), "parameters": parameters}
    arrays: dict[str, np.ndarray] = {}
    for name, value in model.get_params(deep=False).items():
        if isinstance(value, np.random.RandomState | np.random.Generator) or name in _UNSTORED_PARAMETERS:
            continue
        if name == "feature_weight" and value is not None:  # It may be a mapping, or lie along some dimensions only.
            value = model.feature_factors_ ** METRICS[model.metric].norm.exponent
        if np.ndim(value) > 0:
            arrays[_PARAMETER_ARRAY + name] = np.asarray(value, dtype=np.float64)
        else:
            parameters[name] = value
    for name, value in fitted_attributes(model).items():
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            arrays["centers" if name == "cluster_centers" else name] = value
        else:
            attributes[name] = value
    return Record(attributes, arrays)


def fitted_attributes(model: "CenterModel") -> dict[str, object]:
    """What `fit` learnt, less the labels, by name without the trailing underscore."""
    public = (name for name in vars(model) if name.endswith("_") and not name.startswith("_"))
    fitted = {name[:-1]: getattr(model, name) for name in public if name not in ("labels_", "schema_")}
    return fitted | model.schema_.entries()


def load_model(path: str | os.PathLike[str], *, storage_options: Mapping[str, object] | None = None) -> "CenterModel":
    """Load a model that ``save`` or ``dkmeans fit`` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path-like
        A local path or an fsspec URL. A plain web server will do.
    storage_options : dict, optional
        Options for the URL's file system, such as credentials.

    Returns
    -------
    estimator
        Fitted, without ``labels_``.

    Raises
    ------
    ValueError
        If `path` holds no model, a damaged one, or one in a newer format.
    """
    record = read_record(path, storage_options)
    fitted = {**record.attributes, **record.arrays}
    place = Location.of(path, None)
    if not {"estimator", "parameters", "centers"} <= fitted.keys():
        raise ValueError(f"{place} holds no fitted model; give what save() or `dkmeans fit` wrote.")
    name, parameters = fitted.pop("estimator"), fitted.pop("parameters")
    try:
        for array in [array for array in fitted if array.startswith(_PARAMETER_ARRAY)]:
            parameters[array.removeprefix(_PARAMETER_ARRAY)] = fitted.pop(array)
        attributes = _attributes(fitted, parameters["metric"])
        if "sklearn" not in sys.modules and name in MODULES and parameters.keys() <= PARAMETERS:
            return cast("CenterModel", Deferred.of(name, functools.partial(_load_class, name), parameters | attributes))
        model = _load_class(name)(**parameters)
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"{place} holds a {name!r} that this version of dkmeans cannot build ({error}); "
            "it is damaged, or needs a newer dkmeans."
        ) from None
    model.__dict__.update(attributes)
    return model


def _attributes(stored: dict, metric: str) -> dict[str, object]:
    """The fitted attributes, with those that format version 1 lacks worked out as if every row had weight one."""
    stored["cluster_centers"], stored["schema"] = stored.pop("centers"), FeatureSchema.pop_from(stored)
    sizes = stored["cluster_sizes"]
    stored.setdefault("running_weights", sizes.astype(np.float64))
    stored.setdefault("training_distance", METRICS[metric].typical_distance(stored["inertia"], sizes.sum()))
    return {f"{name}_": value for name, value in stored.items()}


def _load_class(name: str) -> type["CenterModel"]:
    return getattr(import_module(MODULES[name]), name)


def _public_name(model: "CenterModel") -> str:
    """A user's subclass is stored as the dkmeans estimator that it extends."""
    return next(base.__name__ for base in type(model).__mro__ if MODULES.get(base.__name__) == base.__module__)
