"""`dkmeans fit`."""

from argparse import Namespace

import dask.array as da
import numpy as np

from dkmeans import estimators
from dkmeans.cli.arguments import ALGORITHMS, as_option
from dkmeans.cli.inputs import (
    describe_input,
    feature_weight,
    open_input,
    parameters,
    read_centers,
    running_where,
    target_for,
)
from dkmeans.cli.outputs import report_target, request_for, write_report
from dkmeans.cli.pictures import picture_target, write_fit
from dkmeans.cli.progress import labelling
from dkmeans.cli.terminal import Summary, columns
from dkmeans.data import Data, listing
from dkmeans.data.location import Location
from dkmeans.errors import Parameter
from dkmeans.estimators.base import CenterModel
from dkmeans.estimators.saving import as_record, fitted_attributes
from dkmeans.model import writing
from dkmeans.model.parameters import INITS
from dkmeans.storage import LabelMap, Target, strict_json, write_labels, write_record

# The centers are shown if they fit on a screen of this size.
_SCREEN_LINES, _SCREEN_WIDTH = 32, 120


def run(args: Namespace) -> Summary:
    result = _result_target(args)
    picture = picture_target(args, args.output, args.checkpoint, args.labels, args.report)
    report = report_target(args, args.output, args.checkpoint, args.labels)
    model, data = _estimator(args), open_input(args)
    model.set_params(feature_weight=feature_weight(args, data))
    if args.init not in (None, *INITS):
        model.set_params(init=read_centers(Location.of(args.init, args.storage_options), data))
    request = _labels_request(args, data)

    with running_where(args):
        model.fit(data, sample_weight=args.weights)
        with labelling(data) as progress:
            write_record(as_record(model), result, _label_maps(model, data), progress.watch)
        if request:
            _write_labels(request, model, data, result, on_threads=not (args.workers or args.scheduler))
        if report:
            write_report(report, model, data, args.weights)
        if picture:
            write_fit(picture, model, data, None if data.scenes else data.wrap(_stored_labels(result)))
    return describe_input(data, model.n_missing_) | _describe_model(model, result, args.json)


def _result_target(args: Namespace) -> Target:
    result = target_for(args.output, args, args.checkpoint, args.labels)
    if result.location.suffix not in ("", ".zarr"):
        raise ValueError(
            f"The result is a Zarr store, so name it RESULT.zarr and not {result}. "
            "--labels, --report and --plot write other files beside it."
        )
    result.check()
    if args.checkpoint:
        target_for(args.checkpoint, args, args.labels).check_inputs()
    return result


def _estimator(args: Namespace) -> CenterModel:
    model = getattr(estimators, ALGORITHMS[args.algorithm])(args.n_clusters)
    given = parameters(args)
    if unknown := sorted(given.keys() - model.get_params().keys()):
        options = " or ".join(as_option(Parameter(name)) for name in unknown)
        raise ValueError(f"--algorithm {args.algorithm} takes no {options}.")
    return model.set_params(**given)


def _labels_request(args: Namespace, data: Data) -> writing.Request | None:
    """What `--labels` asks for. Raises now what writing it would raise."""
    if args.labels is None:
        if args.distance or args.top or args.by_cluster:
            raise ValueError("--distance, --top and --by-cluster say what --labels writes; give --labels too.")
        return None
    if args.top and args.algorithm == "spectral":
        raise ValueError("--algorithm spectral takes no --top: its clusters have no centers to rank.")
    if args.top and args.top > args.n_clusters:
        raise ValueError(f"--top must be at most the number of clusters, {args.n_clusters}; got {args.top}.")
    request = request_for(target_for(args.labels, args), args)
    request.check(data)
    return request


def _label_maps(model: CenterModel, data: Data) -> LabelMap | dict[str, LabelMap]:
    if scenes := writing.scenes_by_name(data):
        return {name: writing.label_map(model.as_model(), scene, model.memory_limit) for name, scene in scenes.items()}
    return LabelMap(data.as_array(model.labels_), grid=data.grid)


def _write_labels(request: writing.Request, model: CenterModel, data: Data, result: Target, on_threads: bool) -> None:
    """Bare labels are copied from the result, which saves a pass over the input. Workers may not see it, though."""
    if on_threads and request == writing.Request(request.target) and not data.scenes:
        write_labels(LabelMap(_stored_labels(result), grid=data.grid, n_clusters=model.n_clusters), request.target)
    else:
        writing.write(model.as_model(), data, model.memory_limit, request)


def _stored_labels(result: Target) -> da.Array:
    location = result.location
    return da.from_zarr(location.url, "labels", storage_options=location.zarr_options)


def _describe_model(model: CenterModel, result: Target, as_json: bool) -> Summary:
    ending = "converged" if model.converged_ else "not converged"
    lines = {
        "clusters": f"{model.n_clusters}, of sizes {listing(model.cluster_sizes_.tolist(), str)}",
        "inertia": f"{model.inertia_:.8g}",
        "iterations": f"{model.n_iter_}, {ending}; {model.n_passes_} pass{'es' * (model.n_passes_ != 1)} over the data",
        "output": str(result),
    }
    figures = strict_json.encode(fitted_attributes(model)) if as_json else {}  # Large centers take long.
    return Summary(figures | {"output": str(result)}, lines, _centers(model))


def _centers(model: CenterModel) -> str:
    """The centers as a table, or nothing if they do not fit on a screen or are only landmarks."""
    fitted = model.as_model()
    if fitted.landmark_labels is not None or np.greater(fitted.centers.shape, _SCREEN_LINES).any():
        return ""
    table = [["cluster", "size", *fitted.feature_labels]]
    for label, (size, center) in enumerate(zip(model.cluster_sizes_, fitted.centers, strict=True)):
        table.append([str(label), f"{size:,}", *(f"{value:.5g}" for value in center)])
    lines = columns(table)
    return "\n".join(lines) if len(lines[0]) <= _SCREEN_WIDTH else ""
