"""Labels of any dtype as small whole numbers. Each block numbers its own, so records carry the names."""

import numpy as np

from dkmeans.data import NO_LABEL

# Labels repeat, so one row in this many shows nearly all of them and spares sorting the rest.
_STRIDE = 61


def encode(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels, and each row's position among them."""
    if labels.dtype.kind in "OT":
        return _encode_objects(labels.tolist())
    if labels.dtype.kind in "iu" and len(labels):
        low, high = int(labels.min()), int(labels.max())
        if high - low <= len(labels) and high < 2**63:  # Dense enough to count, which beats sorting.
            offsets = np.subtract(labels, low, dtype=np.int64)
            used = np.bincount(offsets) > 0
            names = (np.flatnonzero(used) + low).astype(labels.dtype)
            return names, offsets if used.all() else (used.cumsum() - 1)[offsets]
    names = np.unique(labels[::_STRIDE])
    codes = names.searchsorted(labels)
    if len(missed := labels[names.take(codes, mode="clip") != labels]):
        _check_present(missed[missed != missed][:1].tolist())
        names = np.union1d(names, missed)
        codes = names.searchsorted(labels)
    return names, codes


def is_kept(labels: np.ndarray) -> np.ndarray:
    return labels != NO_LABEL


def _encode_objects(labels: list[object]) -> tuple[np.ndarray, np.ndarray]:
    codes = {name: code for code, name in enumerate(dict.fromkeys(labels))}
    _check_present(list(codes))
    return np.fromiter(codes, object, len(codes)), np.fromiter(map(codes.get, labels), np.int64, len(labels))


def _check_present(names: list[object]) -> None:
    for name in names:
        equal = name == name  # False for NaN, and no truth value at all for the NA of pandas.
        if name is None or not (isinstance(equal, bool | np.bool_) and equal):
            raise ValueError(f"The labels contain {name}. To leave a row out, predict -1 for it.")
