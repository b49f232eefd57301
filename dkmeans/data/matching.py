"""Which feature of an input is which of a model."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dkmeans.data.schema import FeatureSchema, Names, listing, same_coordinates
from dkmeans.errors import Parameter, ParameterError

# Along these, other coordinates are other places. Along others they may be next year's dates.
_PLACES = {"x", "y", "lat", "lon", "latitude", "longitude"}


def match(
    wanted: FeatureSchema, found: FeatureSchema, *, strict: bool = False, described: bool = False
) -> np.ndarray | None:
    """The position in `found` of each wanted feature, or None if they are to be taken as they stand.

    Names, and the coordinates of several dimensions, must all be found, unless the caller has listed other
    names. The keys along one dimension need be the same only if `strict`. `described` says that those found are
    band descriptions, which rioxarray leaves in place when it moves the bands.
    """
    if len(wanted.levels()) > 1 and len(found.levels()) > 1:
        return _by_coordinates(wanted, found)
    ours, theirs = wanted.names or wanted.keys, found.names or found.keys
    chosen = isinstance(found.features, list) and not strict
    if wanted.columns and found.columns and (strict or found.features is None):
        find(list(wanted.columns), list(found.columns), "column")
        ours, theirs = wanted.labels(), found.labels()
    if not ours or not theirs or ours == theirs or (described and chosen):
        return None
    if sorted(theirs) == sorted(set(ours)):
        _check_order_counts(ours, theirs, described)
    elif wanted.coords and found.coords and wanted.dims.keys() == found.dims.keys() <= _PLACES:
        return _by_coordinates(wanted, found)
    elif not strict and not (wanted.names and found.names and found.features is None):
        return None
    return np.array(find(ours, theirs, "feature"))


def _check_order_counts(ours: Names, theirs: Names, described: bool) -> None:
    """Refuse the same keys in another order, where that order may mean nothing."""
    if described:
        raise ParameterError(
            f"The bands are described as {listing(theirs)}, where {listing(ours)} was expected. Descriptions can "
            "be stale, so list the bands' positions in the expected order with ",
            Parameter("features", ...),
            ".",
        )
    # Counting from 0 or 1 is what unlabelled features get, so it may or may not say which is which.
    if {ours, theirs} & {tuple(map(str, range(first, first + len(ours)))) for first in (0, 1)}:
        raise ValueError(
            f"The features are numbered {listing(theirs, str)}, where {listing(ours, str)} was expected. "
            "Put them in that order, or pass a plain array to have them taken as they stand."
        )


def _by_coordinates(wanted: FeatureSchema, found: FeatureSchema) -> np.ndarray | None:
    """Match cell by cell, be the coordinates dimensions of their own or the levels of a stacked one."""
    if list(wanted.dims.items()) == list(found.dims.items()) and wanted.coords == found.coords:
        return None
    ours, theirs = wanted.levels(), found.levels()
    if ours.keys() != theirs.keys():
        if not (wanted.coords and found.coords) and list(wanted.dims.values()) == list(found.dims.values()):
            return None
        raise ValueError(f"The features lie along {listing(list(theirs))}, where {listing(list(ours))} was expected.")
    our_cells = their_cells = np.zeros(1, np.int64)
    for name, (our_dim, our_values) in ours.items():
        their_dim, their_values = theirs[name]
        if our_values is None or their_values is None:
            our_values, their_values = np.arange(wanted.dims[our_dim]), np.arange(found.dims[their_dim])
            if len(our_values) != len(their_values):
                raise ValueError(f"{name!r} has length {len(their_values)}, where {len(our_values)} was expected.")
        our_codes, their_codes = _codes(name, our_values, their_values)
        our_cells = our_cells * len(their_values) + wanted.spread(our_dim, our_codes)
        their_cells = their_cells * len(their_values) + found.spread(their_dim, their_codes)
    cells, places = np.unique(their_cells, return_index=True)
    if len(cells) < len(their_cells) or not np.isin(our_cells, cells).all():
        raise ValueError(f"The data does not have each expected combination of {listing(list(ours))} once.")
    return places[np.searchsorted(cells, our_cells)]


def _codes(name: str, ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the values of one coordinate alike on both sides."""
    (our_values, our_codes), (their_values, their_codes) = (np.unique(x, return_inverse=True) for x in (ours, theirs))
    if same_coordinates(our_values, their_values):
        return our_codes, their_codes
    if not (known := np.isin(our_values, their_values)).all():
        raise ValueError(
            f"The data has no {name!r} of {listing(list(our_values[~known][:3]), str)}: its values go from "
            f"{their_values[0]} to {their_values[-1]}. Give it the expected coordinates, or drop them to have it "
            "taken as it stands."
        )
    return np.searchsorted(their_values, our_values)[our_codes], their_codes


def find(wanted: Sequence, names: Sequence, noun: str) -> list[int]:
    """The position of each wanted name; a number is a position itself."""
    known = {key: position for position, name in enumerate(names) for key in (position, name)}
    if absent := [name for name in wanted if name not in known]:
        raise ValueError(f"The data has no {noun} {listing(absent)}. It has {listing(names)}.")
    counts = Counter(names)
    if twice := [name for name in wanted if counts[name] > 1]:
        raise ValueError(f"The data has more than one {noun} named {twice[0]!r}.")
    return [known[name] for name in wanted]
