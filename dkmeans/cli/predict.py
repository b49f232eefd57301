"""`dkmeans predict`."""

from argparse import Namespace

from dkmeans.cli.inputs import describe_input, open_input, parameters, target_for
from dkmeans.cli.progress import labelling
from dkmeans.cli.terminal import Summary
from dkmeans.engine.cluster import running_on
from dkmeans.estimators import load_model
from dkmeans.storage import check_label_target, write_labels


def run(args: Namespace) -> Summary:
    target = target_for(args.output, args, args.model)
    model = load_model(args.model, storage_options=args.storage_options).set_params(**parameters(args))
    data = open_input(args, model)
    check_label_target(target, ndim=data.map_ndim, keeps_columns=bool(args.keep))

    with running_on(workers=args.workers, scheduler=args.scheduler):
        labels = model.predict(data)
        with labelling(data) as progress:
            write_labels(labels, target, data.columns(args.keep) if args.keep else None, progress.watch)
    return describe_input(data, progress.n_missing) | Summary({"output": str(target)}, {"output": str(target)})
