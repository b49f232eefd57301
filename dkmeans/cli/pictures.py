"""`--plot`. The figures are made without pyplot, so no window system is ever touched."""

from argparse import Namespace
from typing import TYPE_CHECKING

from dkmeans import plot
from dkmeans.cli.inputs import target_for
from dkmeans.data import Data
from dkmeans.extras import require
from dkmeans.model.record import PerRow
from dkmeans.storage import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dkmeans.estimators.base import CenterModel
    from dkmeans.selection import Sweep

_FORMATS = (".png", ".pdf", ".svg")
_PANEL_INCHES = 6.4, 4.8
_DOTS_PER_INCH = 200


def picture_target(args: Namespace, *others: str | None) -> Target | None:
    """Where the picture goes, if one is asked for. Raises now what writing it would raise."""
    if args.plot is None:
        return None
    target = target_for(args.plot, args, *others)
    if not str(target).lower().endswith(_FORMATS):
        raise ValueError(f"--plot writes {', '.join(_FORMATS)}; got {target}.")
    require("matplotlib", "plot")
    target.check()
    return target


def write_fit(target: Target, model: "CenterModel", data: Data, labels: PerRow) -> None:
    """The clusters, and beside them the labels if those are a map."""
    # One scene often has a time axis of length one.
    panels = 2 if labels is not None and labels.squeeze().ndim == 2 else 1
    figure = _figure(panels)
    projection = "3d" if data.n_features == 3 else None
    plot.clusters(model, data, figure.add_subplot(1, panels, 1, projection=projection))
    if panels == 2:
        plot.label_map(labels.squeeze(), figure.add_subplot(1, panels, 2))
    _write(figure, target)


def write_sweep(target: Target, sweep: "Sweep") -> None:
    figure = _figure(1)
    plot.elbow(sweep, figure.add_subplot())
    _write(figure, target)


def _figure(panels: int) -> "Figure":
    width, height = _PANEL_INCHES
    return require("matplotlib.figure", "plot").Figure((panels * width, height), layout="constrained")


def _write(figure: "Figure", target: Target) -> None:
    with target.file() as path:
        figure.savefig(path, format=target.location.suffix[1:], dpi=_DOTS_PER_INCH, bbox_inches="tight")
