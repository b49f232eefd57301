"""The centers themselves: as curves over the features, or as maps."""

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from dkmeans.colors import palette
from dkmeans.estimators.methods import FittedMethods
from dkmeans.plot.style import PLAIN, name_axes, new_axes, open_frame, plain
from dkmeans.storage.georeference import map_dims

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

# Beyond these, a legend, the features' names or the panels could not be read.
_MOST_IN_LEGEND, _MOST_NAMES, _MOST_CURVE_PANELS, _MOST_PANELS = 20, 40, 16, 64
_PANEL_INCHES = 3.6, 2.6


def profiles(model: FittedMethods, ax: "Axes | None" = None) -> "Axes":
    """Draw the centers, to see what tells the clusters apart.

    Each is a curve over the features. With several feature dimensions, such as time and band, the curves run
    along time or the longest, in a panel for each step of the others. Features on a grid give a map a cluster.
    The values are in the input's units, or with `standardize` in standard deviations from the mean.

    Parameters
    ----------
    model : fitted estimator
    ax : matplotlib.axes.Axes, optional
        Several panels divide its place in the figure.

    Returns
    -------
    matplotlib.axes.Axes
        That of the first panel.
    """
    fitted = model.as_model()
    fitted.require_centers("profiles")
    values, units = fitted.centers, "center"
    if model.scale_ is not None:
        values, units = (values - model.mean_) / model.scale_, "center, in standard deviations"
    if len(fitted.schema.dims) < 2 and not fitted.schema.coords:
        return _curves(ax or new_axes(), values, np.array(fitted.feature_labels), "feature", units)
    centers = fitted.schema.as_xarray(values).unstack()
    dims = sorted(centers.dims[1:], key=lambda dim: (centers[dim].dtype.kind == "M", centers.sizes[dim]))
    if grid := map_dims(centers):
        return _maps(ax, centers, *grid, units)
    if math.prod(centers.sizes[dim] for dim in dims[:-1]) > _MOST_CURVE_PANELS:
        return _maps(ax, centers, centers.dims[-2], centers.dims[-1], units)
    panels = _panels(ax, centers, dims[:-1])
    for number, (own, part) in enumerate(panels):
        _curves(own, part.values, part[dims[-1]].values, dims[-1], units, legend=number == 0)
    return panels[0][0]


def _curves(
    ax: "Axes", values: np.ndarray, places: np.ndarray, name: Hashable, units: str, legend: bool = True
) -> "Axes":
    """`places` are numbers or dates, which go on the axis as they are, or else names."""
    measured = places.dtype.kind in "iufM"
    order = np.argsort(places) if measured else np.arange(len(places))
    few = len(places) <= _MOST_NAMES
    style: dict = {"marker": "o" if few else "", "markersize": 3, "linewidth": 1.5 if few else 0.8}
    for label, (center, color) in enumerate(zip(values, palette(len(values)), strict=True)):
        ax.plot(places[order] if measured else order, center[order], color=color, label=str(label), **style)
    if few and not measured:
        ax.set_xticks(order, map(plain, places), **PLAIN)
    if places.dtype.kind == "M" or (few and not measured and sum(len(str(each)) for each in places) > _MOST_NAMES):
        for text in ax.get_xticklabels():
            text.set(rotation=45, horizontalalignment="right")
    if legend and len(values) <= _MOST_IN_LEGEND:
        ax.legend(title="cluster", ncols=math.ceil(len(values) / 5), edgecolor="none", fontsize="small")
    name_axes(ax, name, units)
    open_frame(ax)
    return ax


def _maps(ax: "Axes | None", centers: "xr.DataArray", y: Hashable, x: Hashable, units: str) -> "Axes":
    """All share one scale of colors, which is centered on zero if the values have both signs."""
    centers = centers.transpose(..., y, x).sortby([dim for dim in (y, x) if dim in centers.coords])
    low, high = float(centers.min()), float(centers.max())
    reach = max(-low, high)
    colors = ("RdBu_r", -reach, reach) if low < 0 < high else ("viridis", low, high)
    panels = _panels(ax, centers, centers.dims[:-2])
    for own, part in panels:
        places = (part[dim].values if part[dim].dtype.kind in "iufM" else np.arange(part.sizes[dim]) for dim in (x, y))
        mesh = own.pcolormesh(*places, part.values, cmap=colors[0], vmin=colors[1], vmax=colors[2], rasterized=True)
        if y not in part.coords:  # An image, whose first row is on top.
            own.invert_yaxis()
        name_axes(own, x, y)
    own.figure.colorbar(mesh, ax=[each for each, _ in panels], label=units)
    return panels[0][0]


def _panels(
    ax: "Axes | None", centers: "xr.DataArray", dims: Sequence[Hashable]
) -> list[tuple["Axes", "xr.DataArray"]]:
    """Titled axes for each step along `dims`, with that part of `centers`."""
    steps = list(np.ndindex(*(centers.sizes[dim] for dim in dims)))
    if len(steps) > _MOST_PANELS:
        raise ValueError(f"These centers would take {len(steps):,} panels; draw a part of centers_as_xarray().")
    columns = math.ceil(math.sqrt(len(steps)))
    rows = math.ceil(len(steps) / columns)
    axes = [ax or new_axes(inches=np.multiply(_PANEL_INCHES, (columns, rows)) if len(steps) > 1 else None)]
    if len(steps) > 1:
        if (place := axes[0].get_subplotspec()) is None:
            raise ValueError("These centers take several panels, so the axes must be a subplot that can be divided.")
        grid = place.subgridspec(rows, columns)
        axes[0].set_subplotspec(grid[0])
        axes += [axes[0].figure.add_subplot(grid[number]) for number in range(1, len(steps))]
    panels = [(own, centers[dict(zip(dims, step, strict=True))]) for own, step in zip(axes, steps, strict=True)]
    for (own, _), step in zip(panels, steps, strict=True):
        title = ", ".join(f"{dim} {centers[dim].values[at]}" for dim, at in zip(dims, step, strict=True))
        own.set_title(plain(title), size="medium", **PLAIN)
    return panels
