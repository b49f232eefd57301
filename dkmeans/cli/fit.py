"""`dkmeans fit`."""

from argparse import Namespace
from typing import Any

import dask.array as da
import numpy as np

from dkmeans import estimators
from dkmeans.cli.arguments import ALGORITHMS
from dkmeans.cli.inputs import describe_input, open_input, parameters, read_centers, target_for
from dkmeans.cli.pictures import picture_target, write_fit
from dkmeans.cli.predict import write_with_columns
from dkmeans.cli.progress import labelling
from dkmeans.cli.terminal import Summary
from dkmeans.data import listing
from dkmeans.data.location import Location
from dkmeans.engine.cluster import running_on
from dkmeans.estimators.saving import describe, fitted_attributes
from dkmeans.model.parameters import INITS
from dkmeans.storage import LabelMap, Target, check_label_target, strict_json, write_record
from dkmeans.storage.pieces import ignore


def run(args: Namespace) -> Summary:
    result = target_for(args.output, args, args.checkpoint, args.labels)
    if result.location.suffix not in ("", ".zarr"):
        raise ValueError(
            f"The result is a Zarr store, so name it RESULT.zarr and not {result}. "
            "--labels and --plot write other files beside it."
        )
    result.check()
    if args.checkpoint:
        target_for(args.checkpoint, args, args.labels).check_inputs()
    picture = picture_target(args, args.output, args.checkpoint, args.labels)
    model = _estimator(args)
    data = open_input(args)
    if args.init not in (None, *INITS):
        model.set_params(init=read_centers(Location.of(args.init, args.storage_options), data))
    table = target_for(args.labels, args) if args.labels else None
    if table:
        check_label_target(table, LabelMap(np.broadcast_to(0, data.shape)), keeps_columns=bool(args.keep))

    with running_on(workers=args.workers, scheduler=args.scheduler):
        model.fit(data)
        with labelling(data) as progress:
            write_record(describe(model), result, LabelMap.of(model.labels_), progress.watch)
        if picture:
            write_fit(picture, model, data, data.wrap(_stored_labels(result)))
    if table:
        write_with_columns(LabelMap.of(data.wrap(_stored_labels(result))), table, data, args.keep, ignore)
    return describe_input(data, model.n_missing_) | _describe_model(model, result)


def _estimator(args: Namespace) -> Any:
    model = getattr(estimators, ALGORITHMS[args.algorithm])(args.n_clusters)
    given = parameters(args)
    if unknown := sorted(given.keys() - model.get_params().keys()):
        options = " or ".join(f"--{name.replace('_', '-')}" for name in unknown)
        raise ValueError(f"--algorithm {args.algorithm} takes no {options}.")
    return model.set_params(**given)


def _stored_labels(result: Target) -> da.Array:
    """Reading them back saves a pass over the input."""
    location = result.location
    return da.from_zarr(location.url, "labels", storage_options=None if location.local else location.options)


def _describe_model(model: Any, result: Target) -> Summary:
    ending = "converged" if model.converged_ else "not converged"
    lines = {
        "clusters": f"{model.n_clusters}, of sizes {listing(model.cluster_sizes_, str)}",
        "inertia": f"{model.inertia_:.8g}",
        "iterations": f"{model.n_iter_}, {ending}; {model.n_passes_} passes over the data",
        "output": str(result),
    }
    return Summary(strict_json.encode(fitted_attributes(model)) | {"output": str(result)}, lines)
