"""The result of a sweep, and how it reads in a terminal and a notebook."""

import copy
import html
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.choosing.dips import Dip
from dkmeans.data import Data
from dkmeans.estimators import KMeans


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """What `elbow` found. Printed, it is a table with the choice marked.

    Attributes
    ----------
    k : int array, ascending
    sse : float array
        The inertia of each k over all rows. It never rises.
    calinski_harabasz, davies_bouldin : float arrays
        Over all rows, and Euclidean under any metric. NaN for k=1.
    silhouette : float array
        Under the metric, and from a sample beyond 5,000 rows. NaN for k=1.
    elbow_k : int or None
        Where the SSE curve bends the most.
    best_k : int or None
        The recommendation. Both are None if at no k the clusters are apart.
    method, metric : str
    n_passes : int
        Passes over all rows, for every k and score together.
    """

    k: np.ndarray
    sse: np.ndarray
    calinski_harabasz: np.ndarray
    davies_bouldin: np.ndarray
    silhouette: np.ndarray
    elbow_k: int | None
    best_k: int | None
    method: str
    metric: str
    n_passes: int
    _models: dict[int, KMeans]
    _data: Data | None
    _dip: Dip | None

    def model(self, k: int) -> KMeans:
        """The fitted model of one k. Its `labels_` are predicted now, unless the sweep has been pickled."""
        if k not in self._models:
            raise ValueError(f"The sweep has no model for k={k!r}; it tried {self._range}.")
        model = copy.deepcopy(self._models[k])
        if self._data is not None:
            model.labels_ = model.predict(self._data)
        return model

    @property
    def verdict(self) -> str:
        """The recommendation, the evidence for it, and the scores that disagree."""
        if self.best_k is None or self._dip is None:
            return f"No cluster structure found: for {self._range}, some neighbouring clusters are not clearly apart."
        if self._dip.is_clear:
            evidence = f"Even between the two least distinct clusters, the density falls to {self._dip.density:.0%}."
        else:
            evidence = f"Only {self.best_k - 1} clusters are clearly apart, but Calinski-Harabasz peaks at one more."
        return " ".join([self._choice(self.best_k), evidence, *self._disagreements(self.best_k)])

    def _choice(self, best: int) -> str:
        if best == self.k[-1]:
            return f"The best k is {best}, at the edge of the range. Try larger k too."
        if best == self.k[0] > 2:
            return f"The best k is {best}, at the edge of the range. Try smaller k too."
        if self.elbow_k in (best, None):
            return f"The best k is {best}" + (", where the SSE curve bends too." if self.elbow_k else ".")
        return f"The best k is {best}. The SSE curve bends the most at {self.elbow_k}."

    def _disagreements(self, best: int) -> list[str]:
        scores = {
            "Calinski-Harabasz": self.calinski_harabasz,
            "Davies-Bouldin": -self.davies_bouldin,
            "the silhouette": self.silhouette,
        }
        favorites = {name: self.k[np.nan_to_num(each, nan=-np.inf).argmax()] for name, each in scores.items()}
        others = [f"{name} prefers {k}" for name, k in favorites.items() if k != best]
        return [f"The scores disagree: {', '.join(others)}."] if others else []

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_data": None}

    def __repr__(self) -> str:
        table = self._table()
        *widths, _ = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = ["  ".join([*map(str.rjust, cells, widths, strict=True), mark]).rstrip() for *cells, mark in table]
        return "\n".join([*lines, "", self.verdict])

    def _repr_html_(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            style = ' style="font-weight: bold"' if "best" in cells[-1] else ""
            return f"<tr{style}>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        head, *body = self._table()
        lines = "".join(line(cells, "td") for cells in body)
        return f"<table><thead>{line(head, 'th')}</thead><tbody>{lines}</tbody></table><p>{self.verdict}</p>"

    def _table(self) -> list[list[str]]:
        columns = {
            "k": (self.k, "d"),
            "SSE" if self.metric == "euclidean" else "inertia": (self.sse, "#.6g"),
            "Calinski-Harabasz": (self.calinski_harabasz, ".1f"),
            "Davies-Bouldin": (self.davies_bouldin, ".3f"),
            "silhouette": (self.silhouette, ".3f"),
        }
        table = [[*columns, ""]]
        for n, k in enumerate(self.k):
            cells = ["-" if np.isnan(each[n]) else format(each[n], form) for each, form in columns.values()]
            marks = [name for name, chosen in (("best", self.best_k), ("elbow", self.elbow_k)) if k == chosen]
            table.append([*(cell.rstrip(".") for cell in cells), f"<- {', '.join(marks)}" if marks else ""])
        return table

    @property
    def _range(self) -> str:
        return f"k from {self.k[0]} to {self.k[-1]}" if len(self.k) > 1 else f"k={self.k[0]}"
