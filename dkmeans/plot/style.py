"""What the pictures have in common: new axes and plain text."""

from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from dkmeans.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.ticker import Locator

INK, ACCENT = "#22303c", "#d1495b"
# For text that may come from the data, which neither mathtext nor TeX gets to read.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

# Longer names would squeeze the axes out of their figure.
_LONGEST_NAME = 60


def new_axes(projection: str | None = None, inches: ArrayLike | None = None) -> "Axes":
    """Made through pyplot, so that a notebook displays them and `pyplot.show` finds them."""
    figure = require("matplotlib.pyplot", "plot").figure(figsize=inches, layout="constrained")
    return figure.add_subplot(projection=projection)


def plain(name: object) -> str:
    """A name as one line that is short enough to draw."""
    text = "".join(char if char.isprintable() else " " for char in str(name))
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"


def name_axes(ax: "Axes", *names: object) -> None:
    """Label x, y and z."""
    for letter, name in zip("xyz", names, strict=False):
        getattr(ax, f"set_{letter}label")(plain(name), **PLAIN)


def open_frame(ax: "Axes") -> None:
    ax.spines[["top", "right"]].set_visible(False)


def whole_ticks() -> "Locator":
    return require("matplotlib.ticker", "plot").MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
