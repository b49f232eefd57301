"""`dkmeans elbow`."""

import math
from argparse import Namespace

from dkmeans.cli.inputs import describe_input, feature_weight, open_input, parameters, running_where
from dkmeans.cli.pictures import picture_target, write_sweep
from dkmeans.cli.terminal import Summary
from dkmeans.selection import elbow
from dkmeans.storage import strict_json

_CURVES = ("k", "sse", "calinski_harabasz", "davies_bouldin", "silhouette")
_FINDINGS = ("elbow_k", "best_k", "verdict", "method", "metric", "n_passes")


def run(args: Namespace) -> Summary:
    picture = picture_target(args)
    data = open_input(args)
    options = parameters(args) | {"feature_weight": feature_weight(args, data)}
    with running_where(args):
        sweep = elbow(data, args.k, method=args.method, sample_weight=args.weights, **options)
    if picture:
        write_sweep(picture, sweep)
    # A score that is not defined, as at k=1, is null.
    curves = {name: [_finite(value) for value in getattr(sweep, name).tolist()] for name in _CURVES}
    findings = strict_json.encode({name: getattr(sweep, name) for name in _FINDINGS})
    return describe_input(data, sweep.model(sweep.k[0]).n_missing_) | Summary(curves | findings, {}, str(sweep))


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
