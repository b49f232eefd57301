"""`dkmeans predict`."""

import math
from argparse import Namespace

import numpy as np

from dkmeans.cli.inputs import describe_input, open_input, running_where, target_for
from dkmeans.cli.outputs import report_target, request_for, write_report
from dkmeans.cli.progress import Progress, labelling
from dkmeans.cli.terminal import Summary
from dkmeans.data import listing
from dkmeans.estimators import load_model
from dkmeans.estimators.methods import FittedMethods
from dkmeans.model import writing
from dkmeans.model.parameters import check_parameters


def run(args: Namespace) -> Summary:
    target = target_for(args.output, args, args.model, args.report)
    report = report_target(args, args.model, args.output)
    model = load_model(args.model, storage_options=args.storage_options)
    if args.memory_limit is not None:
        check_parameters({"memory_limit": args.memory_limit})
        model.memory_limit = args.memory_limit
    data = open_input(args, model)

    with running_where(args):
        with labelling(data) as progress:
            writing.write(model.as_model(), data, model.memory_limit, request_for(target, args), progress.watch)
        if report:
            write_report(report, model, data, None)
    output = Summary({"output": str(target)}, {"output": str(target)})
    return describe_input(data, progress.n_missing) | _describe_labels(model, progress) | output


def _describe_labels(model: FittedMethods, progress: Progress) -> Summary:
    """The sizes, and the distance beside the training one: if that is far off, the units have likely changed."""
    total, training = progress.total, model.training_distance_
    sizes = np.pad(total.sizes, (0, model.n_clusters - len(total.sizes))).tolist()
    count = sum(sizes) or math.nan
    # The Euclidean inertia adds up squares, so what a fit knows is the root of their mean.
    squared = model.metric == "euclidean"
    mean = total.distances / count
    comparable = math.sqrt(total.squared_distances / count) if squared else mean
    text = f"mean {mean:.4g}" + (f"; root mean square {comparable:.4g}" if squared else "")
    text += f", against {training:.4g} in training" if math.isfinite(training) else ""
    distances = {"mean_distance": mean, "distance": comparable, "training_distance": training}
    figures = {name: value if math.isfinite(value) else None for name, value in distances.items()}
    lines = {"clusters": f"{len(sizes)}, of sizes {listing(sizes, str)}", "distance": text}
    return Summary({"cluster_sizes": sizes, **figures}, lines)
