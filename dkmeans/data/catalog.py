"""What an input offers, and which part of it the features are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dkmeans.data.recipe import Encoding
from dkmeans.data.source import Source

Features = int | str | list[int | str] | None
Names = tuple[str, ...]

# Names listed in a message: enough to choose from, few enough to read.
_LISTED = 50

_NO_TABLE = "Only a table has columns to keep, and this input is an array."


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
    dress: Callable[[Any], Any] | None = None  # gives a label map the input's coordinates


class Catalog(ABC):
    """An opened input, before its features are chosen."""

    @abstractmethod
    def select(self, features: Features) -> Layout:
        """Choose the features; None asks for the default."""

    @abstractmethod
    def recall(self, features: Features, names: Names | None, map_ndim: int) -> Features:
        """What the `features` and feature `names` of a model's training data mean for this input."""

    def companion(self) -> Source:
        """This input as one value a row, such as weights."""
        raise TypeError("Weights and labels must be a single array or column.")

    def columns(self, names: Sequence[str]) -> Iterator[Any]:
        """These columns of a table, as Arrow record batches in input order."""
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
