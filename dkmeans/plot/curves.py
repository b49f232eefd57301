"""The cost as a curve: by iteration, and by the number of clusters."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dkmeans.plot.style import ACCENT, INK, name_axes, new_axes, open_frame, whole_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from dkmeans.estimators.base import CenterModel
    from dkmeans.selection import Sweep

# More dots than this would run together.
_MOST_DOTS = 60
# A curve that falls by more than this factor hides its later bends, unless the axis is logarithmic.
_STEEP = 30


def convergence(model: "CenterModel", ax: "Axes | None" = None) -> "Axes":
    """Draw a fitted model's inertia after each iteration.

    Parameters
    ----------
    model : fitted estimator
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_is_fitted(model)
    history = model.inertia_history_
    return _curve(ax, "iteration", np.arange(1, len(history) + 1), history, model.metric)


def elbow(sweep: "Sweep", ax: "Axes | None" = None) -> "Axes":
    """Draw a sweep's SSE against k, and mark its bend and the recommended k where it has them.

    Parameters
    ----------
    sweep : the result of `dkmeans.elbow`
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = _curve(ax, "number of clusters, k", sweep.k, sweep.sse, sweep.metric)
    if 0 < sweep.sse[-1] * _STEEP < sweep.sse[0]:
        ax.set_yscale("log")
    else:
        ax.set_ylim(bottom=0)  # A cropped axis would make a bend out of any slope.
    marks = []
    if sweep.elbow_k is not None:
        bend = sweep.elbow_k, sweep.sse[sweep.k == sweep.elbow_k].item()
        ring: dict = {"markersize": 13, "markerfacecolor": "none", "markeredgewidth": 1.5, "clip_on": False}
        marks += ax.plot(*bend, "o", color=ACCENT, label=f"elbow: k = {sweep.elbow_k}", **ring)
    if sweep.best_k is not None:
        label = f"recommended: k = {sweep.best_k}"
        marks.append(ax.axvline(sweep.best_k, color=ACCENT, linestyle="--", linewidth=1, label=label))
    title = "no k is recommended" if sweep.best_k is None else None
    ax.legend(handles=marks, title=title, loc="upper right", edgecolor="none")
    return ax


def _curve(ax: "Axes | None", name: str, counts: np.ndarray, costs: np.ndarray, metric: str) -> "Axes":
    ax = ax or new_axes()
    ax.plot(counts, costs, color=INK, marker="o" if len(counts) <= _MOST_DOTS else "", markersize=4)
    name_axes(ax, name, "sum of squared errors" if metric == "euclidean" else f"sum of {metric} distances")
    ax.xaxis.set_major_locator(whole_ticks())
    ax.ticklabel_format(axis="y", useOffset=False, scilimits=(-3, 5))
    ax.grid(axis="y", alpha=0.25)
    open_frame(ax)
    return ax
