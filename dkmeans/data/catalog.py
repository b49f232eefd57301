"""What an input offers, and which part of it the features are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dkmeans.data.recipe import Encoding
from dkmeans.data.source import Source

Features = int | str | list[int | str] | None
Names = tuple[str, ...]

# Names listed in a message: enough to choose from, few enough to read.
_LISTED = 50

_NO_TABLE = "Only a table has columns to keep, and this input is an array."


@dataclass(frozen=True)
class FeatureSchema:
    """What a model remembers of how its training data was laid out."""

    features: Features = None
    nodata: float | None = None
    names: Names | None = None
    keys: Names | None = None
    map_ndim: int = 1


@dataclass(frozen=True)
class Layout:
    """The chosen features: one source, and the axis on which they lie."""

    source: Source
    axis: int
    encodings: Sequence[Encoding] = ()  # one a feature, or none if nothing is declared
    names: Names | None = None
    take: Sequence[int] | None = None  # positions on the axis, if not all of them in order
    skipped: Names = ()
    dims: Names | None = None  # of the label map
    attach_coords: Callable[[Any], Any] | None = None  # gives a label map the input's coordinates
    keys: Names | None = None  # what tells features without names apart, such as wavelengths
    described: bool = False  # whether the keys are descriptions, which rioxarray leaves in place when bands move

    def in_order(self, wanted: Names | None) -> "Layout":
        """With the features in the order of `wanted`, if those are their names or keys."""
        if not (order := reordering(self.names or self.keys, wanted)):
            return self
        if self.described:
            raise ValueError(
                f"The bands are described as {listing(self.keys or ())}, where {listing(wanted or ())} was expected. "
                "Descriptions can be stale, so list the bands' positions in the expected order with features=."
            )
        take = [self.take[at] for at in order] if self.take else order
        encodings = [self.encodings[at] for at in order] if len(self.encodings) > 1 else self.encodings
        return replace(self, take=take, encodings=encodings, names=self.names and wanted, keys=self.keys and wanted)


class Catalog(ABC):
    """An opened input, before its features are chosen."""

    @abstractmethod
    def select(self, features: Features) -> Layout:
        """Choose the features; None asks for the default."""

    @abstractmethod
    def recall(self, training: FeatureSchema) -> Features:
        """The features of this input that answer to those of a model's training data."""

    def companion(self) -> Source:
        """This input as one value a row, such as weights."""
        raise TypeError("Weights and labels must be a single array or column.")

    def columns(self, names: Sequence[str]) -> Iterator[Any]:
        """These columns of a table's file, as Arrow record batches in input order."""
        raise ValueError(_NO_TABLE)

    def without(self, names: Sequence[str]) -> "Catalog":
        """This table, with these columns kept out of its default features."""
        raise ValueError(_NO_TABLE)


def listing(items: Sequence[Any], show: Callable[[Any], str] = repr) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(map(show, items[:_LISTED])) + more or "none"


def as_list(features: Features) -> list[Any]:
    return features if isinstance(features, list) else [features]


def find(wanted: Sequence[Any], names: Sequence[Any], noun: str) -> list[int]:
    """The position of each wanted name; a number is a position itself."""
    known = {key: position for position, name in enumerate(names) for key in (position, name)}
    if absent := [name for name in wanted if name not in known]:
        raise ValueError(f"The data has no {noun} {listing(absent)}. It has {listing(names)}.")
    if len(set(names)) < len(names) and (twice := [name for name in wanted if names.count(name) > 1]):
        raise ValueError(f"The data has more than one {noun} named {twice[0]!r}.")
    return [known[name] for name in wanted]


def reordering(present: Names | None, wanted: Names | None) -> list[int] | None:
    """Where each wanted name is, if the same names are present in another order."""
    if not present or not wanted or present == wanted or sorted(present) != sorted(set(wanted)):
        return None
    # Counting from 0 or 1 is what unlabelled features get, so it may or may not say which is which.
    if {present, wanted} & {tuple(map(str, range(first, first + len(wanted)))) for first in (0, 1)}:
        raise ValueError(
            f"The features are numbered {listing(present, str)}, where {listing(wanted, str)} was expected. "
            "Put them in that order, or pass a plain array to have them taken as they stand."
        )
    return find(wanted, present, "feature")
