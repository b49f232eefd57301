"""`dkmeans fit`."""

from argparse import Namespace

import dask.array as da

from dkmeans.cli.inputs import describe_input, listing, open_input, parameters, target_for
from dkmeans.cli.progress import labelling
from dkmeans.cli.terminal import Summary
from dkmeans.data.output import Target, check_label_target, strict_json, write_labels, write_record
from dkmeans.engine.cluster import running_on
from dkmeans.estimators import KMeans
from dkmeans.estimators.saving import describe, fitted_attributes


def run(args: Namespace) -> Summary:
    result = target_for(args.output, args, *filter(None, [args.checkpoint, args.labels]))
    if result.location.suffix in (".npy", ".parquet", ".csv"):
        raise ValueError(f"The result is a Zarr store; name it RESULT.zarr, and add --labels {result}.")
    result.check()
    if args.checkpoint:
        target_for(args.checkpoint, args, *filter(None, [args.labels])).check_inputs()
    model = KMeans(args.n_clusters, **parameters(args))
    data = open_input(args)
    table = target_for(args.labels, args) if args.labels else None
    if table:
        check_label_target(table, ndim=data.map_ndim, keeps_columns=bool(args.keep))

    with running_on(workers=args.workers, scheduler=args.scheduler):
        model.fit(data)
        with labelling(data) as progress:
            write_record(describe(model), result, model.labels_, progress.watch)
    if table:
        write_labels(_stored_labels(result), table, data.columns(args.keep) if args.keep else None)
    return describe_input(data, model.n_missing_) | _describe_model(model, result)


def _stored_labels(result: Target) -> da.Array:
    """Reading them back saves a pass over the input."""
    location = result.location
    return da.from_zarr(location.url, "labels", storage_options=None if location.local else location.options)


def _describe_model(model: KMeans, result: Target) -> Summary:
    ending = "converged" if model.converged_ else "not converged"
    lines = {
        "clusters": f"{len(model.cluster_centers_)}, of sizes {listing(model.cluster_sizes_)}",
        "inertia": f"{model.inertia_:.8g}",
        "iterations": f"{model.n_iter_}, {ending}; {model.n_passes_} passes over the data",
        "output": str(result),
    }
    return Summary(strict_json.encode(fitted_attributes(model)) | {"output": str(result)}, lines)
