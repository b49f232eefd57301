"""Follow the labels as they are written."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tqdm import tqdm

from dkmeans.data import Data
from dkmeans.storage.pieces import Tally

# A job shorter than this needs no bar.
QUIET_SECONDS = 1


@dataclass
class Progress:
    bar: tqdm
    n_missing: int = 0

    def watch(self, tally: Tally) -> None:
        self.n_missing += tally.n_rows - int(tally.sizes.sum())
        self.bar.update(tally.n_rows)


@contextmanager
def labelling(data: Data) -> Iterator[Progress]:
    """Count the rows without a label, and show a bar if stderr is a terminal."""
    style = {"desc": "labels", "unit": " rows", "unit_scale": True, "leave": False}
    with tqdm(total=math.prod(data.shape), delay=QUIET_SECONDS, disable=None, **style) as bar:
        yield Progress(bar)
