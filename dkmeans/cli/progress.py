"""Follow the labels as they are written."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from dkmeans.data import Data
from dkmeans.model.progress import Bar
from dkmeans.storage.pieces import Tally

# A job shorter than this needs no bar.
QUIET_SECONDS = 1


@dataclass
class Progress:
    bar: Bar
    total: Tally

    def watch(self, tally: Tally) -> None:
        self.total += tally
        self.bar.update(tally.n_rows)

    @property
    def n_missing(self) -> int:
        return self.total.n_rows - int(self.total.sizes.sum())


@contextmanager
def labelling(data: Data) -> Iterator[Progress]:
    """Add up what the pieces held, and show a bar if stderr is a terminal."""
    style = {"desc": "labels", "unit": " rows", "unit_scale": True, "leave": False}
    with Bar(total=math.prod(data.shape), delay=QUIET_SECONDS, disable=None, **style) as bar:
        yield Progress(bar, Tally(0, np.zeros(0, np.int64)))
