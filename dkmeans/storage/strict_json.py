"""JSON that any parser reads. It has no NaN or infinity, so those become {"float": "nan"} and the like."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def encode(value: object) -> Any:
    """`value` in the types of JSON alone."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "if" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, Mapping):
        return {str(key): encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"A value of type {type(value).__name__} cannot be stored.")


def decode_object(members: dict[str, str]) -> object:
    """The `object_hook` that undoes `encode`."""
    return float(members["float"]) if members.keys() == {"float"} else members
