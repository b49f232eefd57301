"""Label rows and write the results, in the format that the target's name asks for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from dkmeans.data import Data, listing
from dkmeans.data.matching import find
from dkmeans.errors import Parameter, ParameterError
from dkmeans.model import labelling, tables
from dkmeans.model.record import Model
from dkmeans.storage import LabelMap, Target, check_label_target, is_table, write_labels, write_table
from dkmeans.storage.labels import check_scenes_target, write_scenes
from dkmeans.storage.pieces import Watch, ignore
from dkmeans.storage.tables import check_csv


@dataclass(frozen=True)
class Request:
    """What to write beside the labels, and where: the parameters of `predict_to`."""

    target: Target
    keep: Sequence[str] | None = None
    distance: bool = False
    n: int | None = None
    by_cluster: bool = False

    @property
    def is_table(self) -> bool:
        return is_table(self.target, self.by_cluster)

    def check(self, data: Data) -> None:
        """Raise now what writing the results for `data` would raise about the target."""
        if self.keep and data.column_names is None:
            raise ValueError("Only a table has columns to keep, and this input is an array.")
        find(self.keep or (), data.column_names or (), "column")
        if len(set(self.keep or ())) < len(self.keep or ()):
            raise ParameterError(Parameter("keep"), f" names a column twice: {listing(list(self.keep or ()))}.")
        layouts = {name: self._layout(scene) for name, scene in scenes_by_name(data).items()}
        if layouts and not (self.keep or self.by_cluster):
            check_scenes_target(self.target, layouts)
        else:
            layout = next(iter(layouts.values()), None) or self._layout(data)
            check_label_target(self.target, layout, keeps_columns=bool(self.keep), by_cluster=self.by_cluster)
        if (sample := tables.first_rows(data, self.keep or ())) is not None and self.target.location.suffix == ".csv":
            check_csv(sample.schema)

    def _layout(self, data: Data) -> LabelMap:
        """A stand-in for the results, which has their shape and takes no memory."""
        blank = np.broadcast_to(0, data.shape + ((self.n,) if self.n else ()))
        return LabelMap(blank, blank, data.grid, bool(self.n), self.distance)


def write(model: Model, data: Data, memory_limit: int | str, request: Request, watch: Watch | None = None) -> None:
    """Write what `request` asks for. `watch` is told of the sizes and the distances, piece by piece."""
    model.check_n_nearest(request.n)
    if not math.prod(data.shape):
        raise ValueError("The data is empty, so there are no labels to write.")
    request = replace(request, keep=_columns_to_keep(model, data, request))
    request.check(data)
    if request.is_table:
        wanted = tables.WantedResults.of(model, data, request.n, request.distance)
        wanted = replace(wanted, with_positions=request.by_cluster and not request.keep)
        pieces = tables.pieces(model, data, memory_limit, wanted, request.keep or ())
        n_folders = model.n_clusters if request.by_cluster else 0
        write_table(pieces, request.target, request.distance, watch or ignore, n_folders)
        return

    def results(data: Data) -> LabelMap:
        if not (request.distance or request.n or watch):
            return label_map(model, data, memory_limit)
        labels, distances = map(data.as_array, labelling.nearest(model, data, memory_limit, request.n))
        return LabelMap(labels, distances, data.grid, bool(request.n), request.distance, model.n_clusters)

    if scenes := scenes_by_name(data):
        write_scenes({name: results(scene) for name, scene in scenes.items()}, request.target, watch or ignore)
    else:
        write_labels(results(data), request.target, watch or ignore)


def label_map(model: Model, data: Data, memory_limit: int | str) -> LabelMap:
    labels = data.as_array(labelling.predict(model, data, memory_limit))
    return LabelMap(labels, grid=data.grid, n_clusters=model.n_clusters)


def scenes_by_name(data: Data) -> dict[str, Data]:
    """The scenes of `data`, if it has several: by the stems of their files, or else by number."""
    names = [PurePosixPath(scene.location or "").stem for scene in data.scenes]
    if not all(names) or len({name.lower() for name in names}) < len(names):
        names = [f"{number}-{name}".rstrip("-") for number, name in enumerate(names)]
    return dict(zip(names, data.scenes, strict=True))


def _columns_to_keep(model: Model, data: Data, request: Request) -> Sequence[str]:
    """Those that are asked for; else those that the fit kept; else, to regroup a table, all."""
    if request.keep is not None or not request.is_table:
        return request.keep or ()
    present = data.column_names or ()
    return [name for name in model.schema.keep if name in present] or (present if request.by_cluster else ())
