"""The outputs that `fit` and `predict` share: labels in any format, and `--report`."""

from argparse import Namespace

from dkmeans.cli.inputs import target_for
from dkmeans.data import Data
from dkmeans.estimators.methods import FittedMethods
from dkmeans.extras import require
from dkmeans.model.writing import Request
from dkmeans.storage import Target
from dkmeans.storage.tables import as_plain_text


def request_for(target: Target, args: Namespace) -> Request:
    return Request(target, args.keep or None, args.distance, args.top, args.by_cluster)


def report_target(args: Namespace, *others: str | None) -> Target | None:
    """Where the report goes, if one is asked for. Raises now what writing it would raise."""
    if args.report is None:
        return None
    target = target_for(args.report, args, *others)
    if not str(target).lower().endswith(".csv"):
        raise ValueError(f"--report writes a .csv file; got {target}.")
    require("pandas", "tables")
    target.check()
    return target


def write_report(target: Target, model: FittedMethods, data: Data, weights: object) -> None:
    table = model.describe(data, weights)
    with target.file() as path:
        table.rename(columns=as_plain_text).to_csv(path, lineterminator="\r\n")  # Then either line end is quoted.
