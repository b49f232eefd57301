"""What a fit does about rows that lack features, once its first pass has shown how many are complete."""

from dataclasses import dataclass, replace

import numpy as np

from dkmeans.data import Data
from dkmeans.engine import BlockState, Rows, Transform, open_rows
from dkmeans.errors import Parameter, ParameterError


class AbsentFeaturesError(Exception):
    """No row has certain features. The fit begins again with the others, which are `used`."""

    def __init__(self, used: np.ndarray, passes: int) -> None:
        self.used, self.passes = used, passes  # The passes that it took to find out.


@dataclass(frozen=True)
class Coverage:
    """Which features the rows have."""

    seen: np.ndarray  # for each feature, whether any row has it
    n_rows: int  # the rows that have at least one feature
    most: int  # the most features that any one row has
    n_fullest: int  # the rows that have `most` features

    def __add__(self, other: Coverage) -> Coverage:
        most = max(self.most, other.most)
        n_fullest = sum(each.n_fullest for each in (self, other) if each.most == most)
        return Coverage(self.seen | other.seen, self.n_rows + other.n_rows, most, n_fullest)

    @property
    def n_complete(self) -> int:
        """The rows that have every feature that any row has."""
        return self.n_fullest if self.most == self.seen.sum() else 0


def with_missing_check(rows: Rows, data: Data, memory_limit: int | str) -> Rows:
    """`rows`, whose first pass also counts the complete ones. If those are too few, one more pass finds out why.

    It raises `AbsentFeaturesError` if no row has certain features, and under missing="auto" an error for the user if
    most rows would be left out even without those.
    """
    transform = rows.transform

    def check(n_complete: int) -> None:
        if 2 * n_complete >= rows.size or (n_complete and transform.missing == "drop"):
            return
        with_gaps = Transform(used=transform.used, missing="partial")
        with open_rows(data, 1, transform=with_gaps, memory_limit=memory_limit, passes=False) as every:
            coverage = replace(every, progress=rows.progress).map_reduce(_coverage, None)
        if transform.missing == "auto" and 2 * coverage.n_complete < coverage.n_rows:
            raise ParameterError(
                f"Only {coverage.n_complete:,} of the {coverage.n_rows:,} rows with any data have every feature. Pass ",
                Parameter("missing", "partial"),
                " to cluster each row by the features that it has, or ",
                Parameter("missing", "drop"),
                " to leave the others out.",
            )
        if transform.used is None and coverage.seen.any() and not coverage.seen.all():
            raise AbsentFeaturesError(coverage.seen, rows.passes + 1)

    # A plain array has no missing rows: the kernel refuses its NaN.
    return rows if data.views and transform.missing == "auto" else rows.also_summing(count_complete, check)


def count_complete(block: BlockState, _shared: None) -> int:
    """Step: the number of complete rows. The others were left out as the block was read."""
    return block.n_read


def _coverage(block: BlockState, _shared: None) -> Coverage:
    has = ~np.isnan(block.block.values)
    counts = np.count_nonzero(has, axis=1)
    most = int(counts.max(initial=0))
    return Coverage(has.any(axis=0), len(has), most, int(np.count_nonzero(counts == most)))
