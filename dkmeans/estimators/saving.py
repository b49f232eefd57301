"""Estimators to and from the stored format."""

import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dkmeans.data import FeatureSchema
from dkmeans.data.location import Location
from dkmeans.storage import LabelMap, Record, Target, read_record, write_record

# They belong to one call, and the path of a checkpoint may hold credentials.
_UNSTORED_PARAMETERS = ("callback", "checkpoint")
_PARAMETER_ARRAY = "parameter_"  # the prefix of an array that is a parameter, such as `init`


def describe(model: BaseEstimator) -> Record:
    """The class, parameters and fitted attributes of `model`: all of it but `labels_`."""
    check_is_fitted(model)
    parameters: dict[str, Any] = {}
    attributes = {"estimator": _public_name(model), "parameters": parameters}
    arrays = {}
    for name, value in model.get_params(deep=False).items():
        if isinstance(value, np.random.RandomState | np.random.Generator) or name in _UNSTORED_PARAMETERS:
            continue
        if np.ndim(value) > 0:
            arrays[_PARAMETER_ARRAY + name] = np.asarray(value, dtype=np.float64)
        else:
            parameters[name] = value
    for name, value in fitted_attributes(model).items():
        numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        (arrays if numeric else attributes)["centers" if name == "cluster_centers" else name] = value
    return Record(attributes, arrays)


def fitted_attributes(model: BaseEstimator) -> dict[str, Any]:
    """What `fit` learnt, less the labels, by name without the trailing underscore."""
    public = (name for name in vars(model) if name.endswith("_") and not name.startswith("_"))
    fitted = {name[:-1]: getattr(model, name) for name in public if name not in ("labels_", "schema_")}
    return fitted | model.schema_.entries()


def save_model(
    model: BaseEstimator,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    labels: Any = None,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Store a fitted `model`, and beside it `labels` if they are given."""
    write_record(
        describe(model),
        Target(path, overwrite, dict(storage_options or {})),
        None if labels is None else LabelMap.of(labels),
    )


def load_model(path: str | os.PathLike[str], *, storage_options: dict[str, Any] | None = None) -> Any:
    """Load a model that ``save`` or ``dkmeans fit`` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path-like
        A local path or an fsspec URL.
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
    class_name, parameters = fitted.pop("estimator"), fitted.pop("parameters")
    try:
        for name in [name for name in fitted if name.startswith(_PARAMETER_ARRAY)]:
            parameters[name.removeprefix(_PARAMETER_ARRAY)] = fitted.pop(name)
        model = _estimator_classes()[class_name](**parameters)
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"{place} holds a {class_name!r} that this version of dkmeans cannot build ({error}); "
            "it is damaged, or needs a newer dkmeans."
        ) from None
    fitted["cluster_centers"] = fitted.pop("centers")
    fitted["schema"] = FeatureSchema.pop_from(fitted)
    fitted.setdefault("running_weights", fitted["cluster_sizes"].astype(np.float64))  # Version 1 kept only sizes.
    vars(model).update({f"{name}_": value for name, value in fitted.items()})
    return model


def _estimator_classes() -> dict[str, type]:
    # Looked up late, because the estimators import this module.
    exported = vars(import_module("dkmeans.estimators")).items()
    return {name: item for name, item in exported if isinstance(item, type) and issubclass(item, BaseEstimator)}


def _public_name(model: BaseEstimator) -> str:
    """A user's subclass is stored as the dkmeans estimator that it extends."""
    known = _estimator_classes().values()
    return next(base.__name__ for base in type(model).__mro__ if base in known)
