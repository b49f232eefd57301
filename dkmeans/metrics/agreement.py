"""How far two labellings agree, from the pairs of rows that each puts together."""

from dataclasses import dataclass

import numpy as np

from dkmeans.data.opening import open_pair
from dkmeans.engine import BlockState, Transform, open_rows
from dkmeans.metrics.labels import encode, is_kept


def pair_jaccard_score(labels_true: object, labels_pred: object) -> float:
    """Of the pairs of rows that either labelling puts together, the share that both do.

    Parameters
    ----------
    labels_true, labels_pred : array, column or path
        Eager or lazy, of one shape and any dtype. Rows predicted -1 are left out; a true -1 is a class.

    Examples
    --------
    >>> pair_jaccard_score(["a", "a", "b", "b"], [0, 0, 0, 1])
    0.25
    """
    return _contingency(labels_true, labels_pred).pairs().jaccard


def adjusted_rand_score(labels_true: object, labels_pred: object) -> float:
    """The share of pairs on which two labellings agree, scaled so that chance gives 0 and identity 1.

    Parameters
    ----------
    labels_true, labels_pred : array, column or path
        Eager or lazy, of one shape and any dtype. Rows predicted -1 are left out; a true -1 is a class.

    Examples
    --------
    >>> adjusted_rand_score(["a", "a", "b", "b", "b"], [1, 1, 0, 0, -1])
    1.0
    """
    return _contingency(labels_true, labels_pred).pairs().adjusted_rand


@dataclass(frozen=True)
class Pairs:
    """Pairs of rows, by the labellings that put them together. Python's integers, which cannot overflow."""

    both: int
    true: int
    pred: int
    every: int

    @property
    def jaccard(self) -> float:
        either = self.true + self.pred - self.both
        return self.both / either if either else 1.0

    @property
    def adjusted_rand(self) -> float:
        chance = self.true * self.pred
        room = (self.true + self.pred) * self.every - 2 * chance
        return 2 * (self.both * self.every - chance) / room if room else 1.0


@dataclass(frozen=True)
class Contingency:
    """The filled cells of the table of true against predicted labels."""

    true: np.ndarray
    pred: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, true: np.ndarray, pred: np.ndarray, counts: np.ndarray | None = None) -> Contingency:
        (true_names, true_codes), (pred_names, pred_codes) = encode(true), encode(pred)
        cells, codes = encode(true_codes * len(pred_names) + pred_codes)
        lines, columns = np.divmod(cells, len(pred_names))
        return cls(true_names[lines], pred_names[columns], np.bincount(codes, counts).astype(np.int64))

    def __add__(self, other: Contingency) -> Contingency:
        return self.of(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def pairs(self) -> Pairs:
        if not len(self.counts):
            raise ValueError("Every predicted label is -1, so there is nothing to score.")
        margins = (np.bincount(encode(names)[1], self.counts) for names in (self.true, self.pred))
        return Pairs(*map(_pairs_within, (self.counts, *margins, self.counts.sum())))


def _pairs_within(sizes: np.ndarray) -> int:
    distinct, repeats = np.unique(sizes, return_counts=True)
    return sum(n * (n - 1) // 2 * times for n, times in zip(map(int, distinct), repeats.tolist(), strict=True))


def _contingency(labels_true: object, labels_pred: object) -> Contingency:
    blank, labels = open_pair(labels_true, labels_pred)
    with open_rows(blank, 1, transform=Transform(), labels=labels, passes=False) as rows:
        return rows.map_reduce(_count, None)


def _count(block: BlockState, _shared: None) -> Contingency:
    labels = block.block.labels
    assert labels is not None
    true, pred = labels["true"], labels["pred"]
    if not (kept := is_kept(pred)).all():
        true, pred = true[kept], pred[kept]
    return Contingency.of(true, pred)
