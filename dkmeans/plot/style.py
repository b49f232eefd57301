"""What the pictures have in common: new axes and plain text."""

from typing import Any

from dkmeans.extras import require

INK, ACCENT = "#22303c", "#d1495b"

# Longer names would squeeze the axes out of their figure.
_LONGEST_NAME = 60


def new_axes(projection: str | None = None) -> Any:
    """Made through pyplot, so that a notebook displays them and `pyplot.show` finds them."""
    return require("matplotlib.pyplot", "plot").figure(layout="constrained").add_subplot(projection=projection)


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
