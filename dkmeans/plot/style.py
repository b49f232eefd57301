"""What the pictures have in common: new axes, a color for each cluster, and plain text."""

from typing import Any

import numpy as np

from dkmeans.extras import require

INK, ACCENT = "#22303c", "#d1495b"

# Longer names would squeeze the axes out of their figure.
_LONGEST_NAME = 60
# Steps of this fraction of a turn keep any number of hues spread out.
_GOLDEN = 0.6180339887


def new_axes(projection: str | None = None) -> Any:
    """Made through pyplot, so that a notebook displays them and `pyplot.show` finds them."""
    return require("matplotlib.pyplot", "plot").figure(layout="constrained").add_subplot(projection=projection)


def palette(k: int) -> np.ndarray:
    """RGB for clusters 0 to k - 1. A cluster's color does not depend on k, so all pictures agree."""
    matplotlib = require("matplotlib", "plot")
    pairs = np.reshape(matplotlib.colormaps["tab20"].colors, (10, 2, 3))
    first = np.concatenate(pairs[[0, 1, 2, 3, 4, 9, 8, 6, 5, 7]].swapaxes(0, 1))  # Strong first, gray last.
    rest = np.arange(max(0, k - len(first)))
    hsv = np.column_stack([rest * _GOLDEN % 1, 0.45 + 0.2 * (rest % 3), 0.9 - 0.2 * (rest % 2)])
    return np.concatenate([first, matplotlib.colors.hsv_to_rgb(hsv)])[:k]


def name_axes(ax: Any, *names: object) -> None:
    """Label x, y and z. The names may come from the data, so neither mathtext nor TeX gets to read them."""
    for letter, name in zip("xyz", names, strict=False):
        text = "".join(char if char.isprintable() else " " for char in str(name))
        text = text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"
        getattr(ax, f"set_{letter}label")(text, parse_math=False, usetex=False)


def open_frame(ax: Any) -> None:
    ax.spines[["top", "right"]].set_visible(False)


def whole_ticks() -> Any:
    return require("matplotlib.ticker", "plot").MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
