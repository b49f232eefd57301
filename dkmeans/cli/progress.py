"""Follow the labels as they are written."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from dkmeans.data import Data

# A job shorter than this needs no bar.
QUIET_SECONDS = 1


@dataclass
class Progress:
    bar: tqdm
    n_missing: int = 0

    def watch(self, labels: np.ndarray) -> None:
        self.n_missing += int(np.count_nonzero(labels < 0))
        self.bar.update(labels.size)


@contextmanager
def labelling(data: Data) -> Iterator[Progress]:
    """Count the rows without a label, and show a bar if stderr is a terminal."""
    style = {"desc": "labels", "unit": " rows", "unit_scale": True, "leave": False}
    with tqdm(total=math.prod(data.shape), delay=QUIET_SECONDS, disable=None, **style) as bar:
        yield Progress(bar)
