"""The grammar of the command line. It imports nothing heavy, so that `--help` answers at once."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from dkmeans.cli.terminal import Terminal
from dkmeans.errors import Parameter
from dkmeans.version import __version__

ALGORITHMS = {"lloyd": "KMeans", "minibatch": "MiniBatchKMeans", "spectral": "SpectralKMeans"}

_MISUSED = 2
# The parameters whose options have other names.
_OPTIONS = {"n_clusters": "-k", "random_state": "--seed", "sample_weight": "--weights", "n": "--top"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        Terminal().say(f"dkmeans: error: {message}; see '{self.prog} --help'.")
        sys.exit(_MISUSED)


class _Settings(argparse.Action):
    """Gathers the pairs of a repeated option in one dict."""

    def __call__(self, _parser: object, namespace: argparse.Namespace, pair: Any, _option: object = None) -> None:
        setattr(namespace, self.dest, (getattr(namespace, self.dest) or {}) | dict([pair]))


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Read the arguments. `command` names the module of this package that runs them."""
    parser = _Parser(prog="dkmeans", description="Exact k-means for data that outgrows memory or one machine.")
    parser.add_argument("--version", action="version", version=f"dkmeans {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, add_arguments in [
        ("fit", "Cluster an input; store the model and the labels.", _add_fit),
        ("elbow", "Fit a range of k, and recommend one.", _add_elbow),
        ("predict", "Label an input with a stored model.", _add_predict),
    ]:
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        add_arguments(command)
        _add_common(command)
    words = list(argv)
    if "--nodata" in words[:-1]:  # argparse takes a value such as -3.4e38 for an option.
        at = words.index("--nodata")
        words[at : at + 2] = [f"--nodata={words[at + 1]}"]
    args, unknown = parser.parse_known_args(words)
    if unknown:  # Left to argparse, this would point at the help that lists no options.
        commands.choices[args.command].error(f"unrecognized arguments: {' '.join(unknown)}")
    return args


def as_option(parameter: Parameter) -> str:
    """A parameter of the library, as it is given here."""
    option, value = _OPTIONS.get(parameter.name, f"--{parameter.name.replace('_', '-')}"), parameter.value
    if value is None or value is ... or value is True:
        return option
    if isinstance(value, dict):
        settings = {name: str(each).lower() if isinstance(each, bool) else each for name, each in value.items()}
        return " ".join(f"{option} {name}={'' if each is ... else each}" for name, each in settings.items())
    return f"{option} {','.join(map(str, value)) if isinstance(value, list) else value}"


def _add_fit(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("-k", "--n-clusters", type=_count, required=True, metavar="K", help="the number of clusters")
    add("-o", "--output", required=True, metavar="RESULT.zarr", help="where the model and the labels go")
    add("--labels", metavar="FILE", help="also write the labels as .tif, .nc, .npy, .parquet or .csv")
    add("--plot", metavar="FILE", help="draw the clusters, and a map of the labels, as .png, .pdf or .svg")
    _add_outputs(command)
    add = _add_clustering(command)
    add("--init", help="'k-means||' (default), random, a .npy of centers or an earlier result")
    add("--checkpoint", metavar="PATH", help="keep the state here; the same command resumes from it")
    add("--algorithm", choices=ALGORITHMS, default="lloyd", help="exact (default), quick, or for any shape")
    add("--batch-size", type=_count_or_auto, metavar="N", help="minibatch: the rows of one step")
    add("--n-landmarks", type=_count_or_auto, metavar="N", help="spectral: the points that trace the shapes")


def _add_elbow(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("-k", type=_span, default="2:10", metavar="FROM:TO[:STEP]", help="both ends included (default 2:10)")
    add("--plot", metavar="FILE", help="draw the curve as .png, .pdf or .svg")
    add = _add_clustering(command)
    add("--init", choices=["k-means||", "k-means++", "random"], help="the seeding (default 'k-means||')")
    add(
        "--method",
        choices=["restart", "merge"],
        default="restart",
        help="seed each k anew (default), or merge clusters from the largest k down",
    )


def _add_predict(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="RESULT.zarr", help="what 'dkmeans fit' or save() wrote")
    add("-o", "--output", required=True, metavar="LABELS", help="a .zarr, .tif, .nc, .npy, .parquet or .csv")
    _add_outputs(command)


def _add_outputs(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--distance", action="store_true", help="write each row's distance beside its label")
    add("--top", type=_count, metavar="N", help="write the N nearest centers of each row")
    add("--by-cluster", action="store_true", help="write a table's rows as a Parquet folder: label=0/, label=1/, ...")
    add("--report", metavar="FILE.csv", help="write each cluster's size, area, means and deviations")


def _add_clustering(command: argparse.ArgumentParser) -> Callable[..., argparse.Action]:
    """Options named as the estimator's parameters. One that is not given leaves the estimator's default."""
    add = command.add_argument_group("clustering").add_argument
    add("--metric", help="euclidean (default), manhattan, chebyshev or cosine")
    add("--n-init", type=_count_or_auto, metavar="N", help="independent runs; the best is kept")
    add("--max-iter", type=_count, metavar="N", help="the most iterations of a run (default 300)")
    add("--tol", type=float, help="stop at this center shift (default 1e-4); 0: when no label changes")
    add("--standardize", action="store_true", default=None, help="give every feature unit variance")
    add("--missing", choices=("auto", "drop", "partial"), help="leave out rows that lack a feature, or use the rest")
    add("--weights", metavar="COLUMN_OR_PATH", help="a weight for each row")
    add("--feature-weight", metavar="WEIGHTS", help="NAME=W,NAME=W; the path of an array; or coslat, for cell areas")
    add("--seed", type=int, dest="random_state", metavar="N", help="makes the result repeatable")
    return add


def _add_common(command: argparse.ArgumentParser) -> None:
    command.add_argument("input", nargs="+", metavar="INPUT", help="Zarr, .npy, NetCDF, GeoTIFF, Parquet, CSV or TSV")
    command.add_argument("--overwrite", action="store_true", help="replace a file, or a folder that dkmeans wrote")
    command.add_argument("--json", action="store_true", help="print the summary as one JSON object")

    add = command.add_argument_group("data").add_argument
    add("--features", type=_features, metavar="A,B", help="an axis, a dimension, or columns or variables")
    add("--stack", action="store_true", help="several inputs are more features, as bands are, and not more rows")
    add("--nodata", type=_number, metavar="VALUE", help="leave out rows that hold this value (nan too)")
    add("--keep", type=_names, default=[], metavar="A,B", help="id columns: no features; copied to a table")
    add("--csv", type=_setting, action=_Settings, metavar="NAME=VALUE", help="how a CSV is written: header=false")
    add("--storage-options", type=_json_object, metavar="JSON", help="fsspec's options for every URL")

    group = command.add_argument_group("where to run (default: threads)")
    group.add_argument("--memory-limit", metavar="SIZE", help="what one process may spend, such as 2GB")
    add = group.add_mutually_exclusive_group().add_argument
    add("--workers", type=_count, metavar="N", help="start N worker processes on this machine")
    add("--scheduler", metavar="ADDRESS", help="use a running Dask scheduler (tcp:// or tls://)")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def _count_or_auto(text: str) -> int | str:
    return text if text == "auto" else _count(text)


def _span(text: str) -> range:
    parts = text.split(":")
    if len(parts) in (2, 3):
        first, last, *step = map(_count, parts)
        if first < last:
            return range(first, last + 1, *step)
    raise argparse.ArgumentTypeError(f"expected a rising range such as 2:20 or 10:100:5, got {text!r}")


def _number(text: str) -> float:
    for kind in (int, float):  # A float would round a 64-bit integer.
        with suppress(ValueError):
            return kind(text)
    raise argparse.ArgumentTypeError(f"expected a number, got {text!r}")


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if not names or len(set(names)) < len(names):
        raise argparse.ArgumentTypeError(f"expected distinct names with commas between them, got {text!r}")
    return names


def _features(text: str) -> int | str | list[str]:
    """One word is an axis or a name; a comma makes a list of names."""
    if "," in text:
        return _names(text)
    return int(text) if text.removeprefix("-").isdecimal() else text


def _setting(text: str) -> tuple[str, object]:
    """The value is true, false, a count or a JSON list; anything else is text."""
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, such as header=false; got {text!r}")
    with suppress(ValueError):
        if value.lower() in ("true", "false") or value.isdecimal() or value.startswith("["):
            return name, json.loads(value if value.startswith("[") else value.lower())
    return name, value


def _json_object(text: str) -> dict[str, object]:
    with suppress(ValueError):
        if isinstance(options := json.loads(text), dict):
            return options
    # The text is not quoted, because it may hold credentials.
    raise argparse.ArgumentTypeError('expected a JSON object such as {"anon": true}')
