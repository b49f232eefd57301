"""Rows as dots in their cluster's color, with the centers on top: still, or iteration by iteration."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from dkmeans.algorithms.clustering import LABELS, check_weight, label
from dkmeans.algorithms.sampling import Sample, draw_by_weight
from dkmeans.colors import palette
from dkmeans.estimators import KMeans, SpectralKMeans
from dkmeans.estimators.base import CenterModel
from dkmeans.estimators.kmeans import Iteration
from dkmeans.extras import require
from dkmeans.model import labelling
from dkmeans.plot.projection import Projection, project
from dkmeans.plot.style import INK, name_axes, new_axes, open_frame

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# Flat or 3-D. Matplotlib declares no types for the latter, nor for a varying number of coordinates.
AnyAxes = Any

# More dots only hide each other. Very wide rows are fewer, so that the sample stays within 16 MB.
_MOST_DOTS, _MOST_BYTES = 10_000, 16 << 20
# The area in square points that all dots share, and the least and most that one gets.
_INK_AREA, _DOT_AREAS = 30_000, (4, 24)
# The numbers of more centers than this would cover the rows.
_MOST_NUMBERED = 32
_FRAME_MILLISECONDS = 400


def clusters(model: CenterModel, X: object, ax: "Axes | None" = None) -> "Axes":
    """Draw the rows of `X` in the colors of their clusters, with the numbered centers.

    Large data is sampled in one pass. One feature gives a histogram; two or three are drawn as they
    are; more are projected on their principal components.

    Parameters
    ----------
    model : fitted estimator
    X : anything that `model.predict` takes
    ax : matplotlib.axes.Axes, optional
        Flat or 3-D. New axes are 3-D for three features.

    Returns
    -------
    matplotlib.axes.Axes
    """
    sample = _sample(model, X)
    axes, projection = _prepare_axes(model, sample, ax)
    with sample.rows(len(model.cluster_centers_), threaded=False) as rows:
        _draw_rows(axes, projection.rows, labelling.label_rows(model.as_model(), rows))
    centers = projection.place(model.cluster_centers_)
    if isinstance(model, SpectralKMeans):  # Many landmarks stand for one cluster, and none is its middle.
        axes.scatter(*centers.T, s=5, color=INK, linewidths=0, zorder=3)
    else:
        _draw_centers(axes, centers)
    return axes


def iterations(model: KMeans, X: object) -> "FuncAnimation":
    """Fit `model` to `X`, and animate its centers from one iteration to the next.

    The default seeding leaves the iterations little to do. To watch Lloyd's algorithm at work, give the
    model ``init="random", n_init=1``.

    Parameters
    ----------
    model : KMeans
        It is left fitted, and its own callback is still called.
    X : anything that `model.fit` takes

    Returns
    -------
    matplotlib.animation.FuncAnimation
        ``save("fit.gif")`` writes it, and ``to_jshtml()`` makes a player for a notebook.
    """
    animation = require("matplotlib.animation", "plot")
    steps = _watch_fit(model, X)
    sample = _sample(model, X)
    ax, projection = _prepare_axes(model, sample, None)
    path = _with_final_numbers([sample.transform.to_points(step.centers) for step in steps])
    places = np.array([projection.place(sample.transform.to_input(centers)) for centers in path])
    ax.plot(*np.concatenate(places).T, linestyle="")  # Makes room for the whole journey.
    drawn: list[Artist] = []

    def draw(frame: int) -> None:
        while drawn:
            drawn.pop().remove()
        with sample.rows(len(path[frame]), threaded=False) as rows:
            labels = rows.map(label, model.settings().metric.prepare(path[frame]), LABELS)
        drawn.append(_draw_rows(ax, projection.rows, labels))
        for trail in places[: frame + 1].swapaxes(0, 1):
            drawn.extend(ax.plot(*trail.T, color=INK, linewidth=1, marker=".", markersize=3))
        drawn.extend(_draw_centers(ax, places[frame]))
        ax.set_title(f"iteration {steps[frame].iteration}: inertia {steps[frame].inertia:,.6g}")

    draw(0)
    ax.figure.get_layout_engine().execute(ax.figure)  # Once, as it takes about as long as drawing a frame.
    ax.figure.set_layout_engine(None)
    return animation.FuncAnimation(ax.figure, draw, len(steps), interval=_FRAME_MILLISECONDS)


def _sample(model: CenterModel, X: object) -> Sample:
    if not isinstance(model, CenterModel):
        raise TypeError(f"The first argument must be a fitted dkmeans model; got {type(model).__name__}.")
    fitted = model.as_model()
    data = labelling.open_matching(fitted, X, type(model).__name__)
    with labelling.rows_for(fitted, data, model.memory_limit) as rows:
        sample, n_rows = draw_by_weight(rows, min(_MOST_DOTS, max(_MOST_BYTES // rows.row_bytes, 1)), seed=0)
    check_weight(len(sample), n_rows)
    return sample


def _prepare_axes(model: CenterModel, sample: Sample, ax: AnyAxes) -> tuple[AnyAxes, Projection]:
    """Axes with their names set, and the projection of rows and centers onto them."""
    n_features = model.n_features_in_
    names = getattr(model, "feature_names_in_", [f"feature {number}" for number in range(n_features)])
    ax = ax or new_axes("3d" if sample.values.shape[1] == 3 else None)
    projection = project(
        sample.kernel.as_centers(slice(None)),
        sample.transform,
        sample.transform.narrow(np.array(names)).tolist(),
        3 if ax.name == "3d" else 2,
    )
    name_axes(ax, *projection.names)
    if ax.name == "3d":
        ax.computed_zorder = False  # Or the rows would bury the centers.
        ax.set_box_aspect(None, zoom=0.88)  # Leaves room for the names.
        ax.locator_params(nbins=5)
    else:
        open_frame(ax)
    return ax, projection


def _draw_rows(ax: AnyAxes, places: np.ndarray, labels: np.ndarray) -> "Artist":
    area = np.clip(_INK_AREA / len(places), *_DOT_AREAS)
    return ax.scatter(*places.T, c=palette(labels.max() + 1)[labels], s=area, alpha=0.7, linewidths=0)


def _draw_centers(ax: AnyAxes, places: np.ndarray) -> list["Artist"]:
    if len(places) > _MOST_NUMBERED:
        return [ax.scatter(*places.T, marker="+", s=20, color=INK, linewidths=0.8, zorder=3)]
    rims = palette(len(places))
    discs = ax.scatter(*places.T, s=170, color="white", edgecolors=rims, linewidths=1.8, zorder=3)
    if ax.name == "3d":
        discs.set_depthshade(False)  # A distant center would fade.
    style = {"color": INK, "size": 8, "weight": "bold", "ha": "center", "va": "center_baseline", "zorder": 4}
    return [discs, *(ax.text(*place, str(number), **style) for number, place in enumerate(places))]


def _watch_fit(model: KMeans, X: object) -> list[Iteration]:
    """Fit, and return what the callback was told."""
    if not isinstance(model, KMeans):
        raise TypeError(f"Only the iterations of a KMeans can be animated; got {type(model).__name__}.")
    steps, own = [], model.callback

    def watch(step: Iteration) -> None:
        steps.append(step)
        if own:
            own(step)

    try:
        model.set_params(callback=watch).fit(X)
    finally:
        model.set_params(callback=own)
    if not steps:
        raise ValueError("The model's checkpoint holds a finished fit, so no iteration is left to animate.")
    return steps


def _with_final_numbers(path: list[np.ndarray]) -> list[np.ndarray]:
    """Give each step's centers the numbers they end with. A fit renumbers them, and colors must not jump."""
    followed = [path[-1]]
    for centers in reversed(path[:-1]):
        followed.append(centers[linear_sum_assignment(cdist(followed[-1], centers, "sqeuclidean"))[1]])
    return followed[::-1]
