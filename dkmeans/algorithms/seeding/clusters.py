"""Clusters of a large sample, which can iterate, split and be pruned at a cost that hardly grows with their number.

This process keeps all that changes: the centers, their sums and each row's shortlist. So a pass is a pure function of
the rows, and a lost worker loses nothing. The sums are whole numbers, so no result depends on the blocks.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from dkmeans.algorithms.seeding import graph
from dkmeans.algorithms.seeding.large_sample import Piece
from dkmeans.engine import Derived, Rows
from dkmeans.kernels.rough import centers as rough
from dkmeans.kernels.rough.compact import Compact, new_compact
from dkmeans.kernels.rough.neighbours import nearest_listed
from dkmeans.kernels.rough.shortlists import GRID, LENGTH, MAX_COST, Changes, Survey, no_changes, revise

Shortlists = dict[tuple[int, ...], np.ndarray]  # by the key of each piece

# Neighbours that a row measures in an iteration: of its own center, of its second and of its third.
_REACH = 12, 10, 6
# Lloyd's steps creep in one direction for long, so a center goes this much further than its mean.
_OVERSHOOT = 0.5
# The mean of few rows is noisy, so at this many it goes half as far.
_HALF_OVERSHOOT_ROWS = 10
# A weight beside which no row counts.
_IMMOVABLE = 1e9
# The most children of one center, and their distance from it as a share of its rows'.
_MAX_CHILDREN, _CHILD_DISTANCE = 8, 0.25
# The length of the random part of a child's direction.
_JITTER = 0.1


@dataclass
class _Found:
    changes: Changes
    shortlists: Shortlists

    def __add__(self, other: _Found) -> _Found:
        return _Found(
            Changes(*map(np.add, self.changes, other.changes, strict=True)), self.shortlists | other.shortlists
        )

    def __iadd__(self, other: _Found) -> Self:
        for own, added in zip(self.changes, other.changes, strict=True):
            own += added
        self.shortlists |= other.shortlists
        return self


def _revise_pieces(pieces: Iterable[Piece], shared: tuple[Survey, Shortlists]) -> _Found:
    survey, shortlists = shared
    found = _Found(no_changes(*survey.centers.values.shape), {})
    for key, rows in pieces:
        before = shortlists[key] if shortlists else np.zeros((len(rows.steps), LENGTH), np.int32)
        found.shortlists[key] = revise(rows, before, survey, found.changes)
    return found


def _inherited(graph: np.ndarray, firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The children's neighbours: their siblings, and then a child of each neighbour of their parent."""
    parents, counts = np.arange(len(counts)).repeat(counts), counts.astype(np.int32)
    birth_order = np.arange(len(parents), dtype=np.int32) - firsts[parents]
    out = np.empty((len(parents), graph.shape[1]), np.int32)
    n_siblings = counts[parents] - 1
    for rank in range(graph.shape[1]):
        family = np.where(rank < n_siblings, parents, graph[parents, rank - n_siblings])
        out[:, rank] = firsts[family] + (birth_order + rank + 1) % counts[family]
    return out


class Clusters:
    """It begins with a few `centers`, of which every row measures all. `cost` is a guess at what they will cost."""

    sums: np.ndarray
    weights: np.ndarray
    costs: np.ndarray  # as the last pass found them
    losses: np.ndarray  # what removing each center would add to the cost
    _graph: np.ndarray  # each center's neighbours, once it is linked

    def __init__(
        self,
        rows: Rows,
        sample: Derived[Piece],
        centers: Compact,
        sphere: rough.Sphere,
        cost: float,
        rng: np.random.Generator,
    ) -> None:
        self._rows, self._sample, self._sphere, self._rng = rows, sample, sphere, rng
        self.centers, self._cost_unit = centers, cost / MAX_COST
        self._shortlists: Shortlists = {}
        self._renumbered = np.arange(len(self), dtype=np.int32)
        self._assign(np.tile(self._renumbered, (len(self), 1)))

    def __len__(self) -> int:
        return len(self.centers.steps)

    @property
    def cost(self) -> float:
        return float(self.costs.sum())

    def link(self) -> None:
        """Find each center's neighbours afresh."""
        self._graph = graph.link(self._rows, self.centers)

    def iterate(self, times: int) -> None:
        """Let each row take Hartigan's move, if it sees one, and the centers follow."""
        for _ in range(times):
            # Each pass draws other neighbours, and the nearer ones more often.
            keys = self._rng.exponential(size=graph.NEIGHBOURS) * np.arange(3, graph.NEIGHBOURS + 3)
            changes = self._pass(self._graph.take(keys.argsort()[: _REACH[0]], axis=1), _REACH, joined=True)
            self.sums += changes.sums
            self.weights += changes.weights
            del changes
            self._move(_OVERSHOOT)

    def split(self, k: int) -> None:
        """Grow to `k` clusters, by giving each children in proportion to its cost."""
        claims = self.costs[:, None] / np.arange(1.5, _MAX_CHILDREN)
        granted = np.argsort(-claims, axis=None, kind="stable")[: k - len(self)]
        counts = 1 + np.bincount(granted // claims.shape[1], minlength=len(self))
        radii = _CHILD_DISTANCE * np.sqrt(self.costs / self.centers.weights) * (counts > 1)
        children = new_compact(int(counts.sum()), self.centers.values.shape[1], self.centers.values.dtype)
        jitter, d = np.zeros((_MAX_CHILDREN, children.values.shape[1]), np.float32), self._rows.n_features
        jitter[:, :d] = self._rng.normal(0, _JITTER / d**0.5, (_MAX_CHILDREN, d))
        rough.split(self.centers, counts, self._graph, radii, jitter, children)
        firsts = (counts.cumsum() - counts).astype(np.int32)
        self.centers, self._renumbered = children, firsts[self._renumbered]
        self._cost_unit = max(self.cost / MAX_COST, self._cost_unit * 1e-6)
        siblings = firsts[:, None] + np.arange(_MAX_CHILDREN) % counts[:, None]
        del self.sums
        self._assign(siblings.astype(np.int32).repeat(counts, axis=0))
        self._graph = _inherited(self._graph, firsts, counts)

    def prune(self, k: int) -> None:
        """Shrink to `k` clusters. The rows of a removed one pass to a neighbour, until they next choose."""
        while len(self) > k:
            heirs = self._heirs(len(self) - k)
            removed = heirs != np.arange(len(self))
            for label in np.flatnonzero(removed):
                self.sums[heirs[label]] += self.sums[label]
                self.weights[heirs[label]] += self.weights[label]
            kept, renumbered = np.flatnonzero(~removed), ((~removed).cumsum() - 1).astype(np.int32)[heirs]
            self.centers, self.sums, self.weights = self.centers.take(kept), self.sums[kept], self.weights[kept]
            self.costs, self.losses = self.costs[kept], self.losses[kept]
            self._graph, self._renumbered = renumbered[self._graph[kept]], renumbered[self._renumbered]
        self._weigh_centers()

    def _heirs(self, count: int) -> np.ndarray:
        """For each cluster, itself or the one that takes its rows. At most `count` go: those missed least.

        Two close centers would each be missed little, but not both. So an heir stays.
        """
        heirs, filled = list(range(len(self))), self.weights > 0
        heaviest = int(self.weights.argmax())
        nearest, spared = np.where(filled, nearest_listed(self.centers, self._graph), heaviest).tolist(), {heaviest}
        for label in np.lexsort((self.losses, filled)).tolist():
            heir = nearest[label] if nearest[label] != label else heaviest
            if count and label not in spared and heirs[heir] == heir:
                heirs[label] = heir
                spared.add(heir)
                count -= 1
        return np.array(heirs)

    def _assign(self, choices: np.ndarray) -> None:
        """Sum the clusters afresh, with each row at the nearest of its center's `choices` or of its shortlist."""
        changes = self._pass(choices, choices.shape[1:], joined=False)
        self.sums, self.weights = changes.sums, changes.weights
        self._move(0.0)

    def _move(self, overshoot: float) -> None:
        """Move the centers, and refer the costs and losses to the means, which lower them."""
        self._weigh_centers()
        overshoots = overshoot * self.centers.weights / (self.centers.weights + _HALF_OVERSHOOT_ROWS)
        gains = rough.move(self.centers, self.sums, self.weights, overshoots, self._sphere) * self.weights * GRID
        self.costs, self.losses = np.maximum(self.costs - gains, 0), self.losses + gains

    def _weigh_centers(self) -> None:
        # A light center draws rows from afar. An empty one, which lies among many, would draw them all at once.
        self.centers.weights[:] = np.where(self.weights, self.weights * GRID, _IMMOVABLE)

    def _pass(self, neighbours: np.ndarray, reach: tuple[int, ...], *, joined: bool) -> Changes:
        survey = Survey(self.centers, self._renumbered, neighbours, np.array(reach), self._cost_unit, joined)
        found = self._sample.reduce_shards(_revise_pieces, (survey, self._shortlists))
        self._shortlists, self._renumbered = found.shortlists, np.arange(len(self), dtype=np.int32)
        self.costs, self.losses = found.changes.costs * self._cost_unit, found.changes.losses * self._cost_unit
        return found.changes
