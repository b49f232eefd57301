"""`dkmeans predict`."""

from argparse import Namespace

import numpy as np

from dkmeans.cli.inputs import describe_input, open_input, parameters, target_for
from dkmeans.cli.progress import labelling
from dkmeans.cli.terminal import Summary
from dkmeans.data import Data
from dkmeans.engine.cluster import running_on
from dkmeans.estimators import load_model
from dkmeans.extras import require
from dkmeans.storage import LabelMap, Target, check_label_target, write_labels, write_table
from dkmeans.storage.pieces import LABELS, Piece, Pieces, Watch


def run(args: Namespace) -> Summary:
    target = target_for(args.output, args, args.model)
    model = load_model(args.model, storage_options=args.storage_options).set_params(**parameters(args))
    data = open_input(args, model)
    check_label_target(target, LabelMap(np.broadcast_to(0, data.shape)), keeps_columns=bool(args.keep))

    with running_on(workers=args.workers, scheduler=args.scheduler):
        labels = model.predict(data)
        with labelling(data) as progress:
            write_with_columns(LabelMap.of(labels), target, data, args.keep, progress.watch)
    return describe_input(data, progress.n_missing) | Summary({"output": str(target)}, {"output": str(target)})


def write_with_columns(labels: LabelMap, target: Target, data: Data, keep: list[str], watch: Watch) -> None:
    if not keep:
        write_labels(labels, target, watch)
        return
    columns = require("pyarrow", "tables").Table.from_batches(data.columns(keep))
    piece = Piece((slice(0, len(columns)),), {LABELS: np.asarray(labels.labels)}, columns)
    write_table(Pieces.of([piece], lazy=False), target, False, watch)
