"""Labels as an image."""

import math
import os
from typing import TYPE_CHECKING

import numpy as np

from dkmeans.colors import palette
from dkmeans.extras import require
from dkmeans.model.record import PerRow
from dkmeans.plot.style import name_axes, new_axes, whole_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Cells drawn along each side: enough for a page-wide figure at 300 dots an inch.
_MOST_CELLS = 2000
# A map that is longer than this many times its width is stretched, or it would be a line.
_MOST_OBLONG = 10
# The key numbers every cluster up to this many.
_MOST_TICKS = 12


def label_map(labels: PerRow, ax: "Axes | None" = None) -> "Axes":
    """Draw a map of labels, leaving the missing cells blank.

    Parameters
    ----------
    labels : 2-D NumPy, Dask, Zarr or xarray array
        A large map is thinned to every n-th cell as it is read, and is never in memory whole. Evenly
        spaced xarray coordinates go on the axes.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if isinstance(labels, str | os.PathLike):
        raise TypeError("label_map takes an array. Open stored labels first, as in xarray.open_zarr(path).labels.")
    if np.ndim(labels) != 2:
        raise ValueError(
            f"A label map has two dimensions, but these labels have the shape {np.shape(labels)}. "
            "Select one plane of a cube, such as labels[0]; for a table use plot.clusters."
        )
    labels = labels if hasattr(labels, "shape") else np.asarray(labels)
    row_step, column_step = (math.ceil(length / _MOST_CELLS) for length in labels.shape)
    cells = np.ma.masked_invalid(np.asanyarray(labels[::row_step, ::column_step]))  # xarray may read -1 as NaN.
    cells = np.ma.masked_less(cells, 0)
    k = int(cells.filled(0).max()) + 1

    ax = ax or new_axes()
    (y_name, y_edges), (x_name, x_edges) = _side(labels, 0), _side(labels, 1)
    height, width = labels.shape
    extent = (*(x_edges or (-0.5, width - 0.5)), *(y_edges or (-0.5, height - 0.5))[::-1])
    colors = require("matplotlib.colors", "plot").ListedColormap(palette(k))
    # Any other interpolation would invent labels between neighbors.
    image = ax.imshow(cells, colors, vmin=-0.5, vmax=k - 0.5, extent=extent, interpolation="nearest")
    if y_edges:
        ax.set_ylim(min(y_edges), max(y_edges))  # North is up, whichever way the rows are stored.
    if not 1 / _MOST_OBLONG <= abs((extent[1] - extent[0]) / (extent[3] - extent[2])) <= _MOST_OBLONG:
        ax.set_aspect("auto")
    name_axes(ax, x_name, y_name)
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.locator_params(nbins=5)
    key = ax.inset_axes((1.03, 0, 0.035, 1))  # As tall as the map, whatever its shape.
    ax.figure.colorbar(image, cax=key, ticks=range(k) if k <= _MOST_TICKS else whole_ticks(), label="cluster")
    return ax


def _side(labels: PerRow, axis: int) -> tuple[str, tuple[float, float] | None]:
    """The name of an axis, and the outer edges of its first and last cell if it has even coordinates."""
    if not hasattr(labels, "coords"):
        return ("row", "column")[axis], None
    name = labels.dims[axis]
    places = labels[name].values
    if name in labels.coords and places.dtype.kind in "iuf" and len(places) > 1:
        even, step = np.linspace(float(places[0]), float(places[-1]), len(places), retstep=True)
        if np.abs(places - even).max() < abs(step) / 2:
            units = labels[name].attrs.get("units")
            return f"{name} ({units})" if units else name, (even[0] - step / 2, even[-1] + step / 2)
    return f"{name} (index)", None
