"""The state of a fit on disk, from which the same call goes on."""

import hashlib
import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dkmeans.algorithms.clustering import Clustering
from dkmeans.algorithms.lloyd import Run, Stage
from dkmeans.data import Data
from dkmeans.engine import BlockState, Rows, Transform
from dkmeans.kernels.hashes import hash_rows
from dkmeans.kernels.totals import Totals
from dkmeans.model.parameters import feature_weights
from dkmeans.storage import Record, Target, read_record, strict_json, write_record

# The share of a fit's time that goes to writing: with more, a kill loses less work.
_WRITING_SHARE = 0.03
# They change no result, so a fit may go on with other values.
_UNCHECKED_PARAMETERS = ("callback", "checkpoint", "memory_limit", "verbose")
_CLUSTERINGS = ("latest", "best")


class Checkpoint:
    """Stores a fit's runs, and resumes them. The path must be unused, or hold a fit with these parameters."""

    def __init__(self, path: str | os.PathLike[str], parameters: Mapping[str, Any], data: Data) -> None:
        self._target = Target(path, overwrite=True, inputs=[data.location] if data.location else [])
        if not self._target.location.local:
            raise ValueError(
                f"The checkpoint {self._target} must be on a file system, because an object store cannot "
                "replace it in one step. Only this process writes it, so a local path will do."
            )
        # The defaults of these two count as None, so that they match a checkpoint that lacks them. "auto" and
        # "drop" give the same fit, so both count as the default.
        parameters = {
            **parameters,
            "missing": "partial" if parameters["missing"] == "partial" else None,
            "feature_weight": feature_weights(parameters["feature_weight"], data),
        }
        self._call = {
            name: _comparable(value) for name, value in parameters.items() if name not in _UNCHECKED_PARAMETERS
        } | {"data of shape": [*map(int, data.shape), data.n_features], "data of type": data.dtype.name}
        self._fingerprint: str | None = None
        self._stored = self._read()
        self._target.check()

    def resume(self, rows: Rows) -> tuple[Rows, list[Run] | None]:
        """The rows to go on with, and the stored runs if there are any. One pass checks that the data is the same."""
        if self._stored is None:
            return rows.also_summing(_fingerprint, self._set_fingerprint), None
        arrays = self._stored.arrays
        rows = rows.through(replace(rows.transform, mean=arrays.get("mean"), deviation=arrays.get("scale")))
        self._set_fingerprint(rows.map_reduce(_fingerprint, None))
        if self._fingerprint != self._stored.attributes["fingerprint"]:
            raise self._refusal("was made from other data: values, weights or missing rows differ")
        return rows, _unpack(self._stored)

    def store_progress(self, rows: Rows, states: Iterator[list[Run]]) -> list[Run]:
        """Go through `states`, and return the last. The newest is stored now and then, at the end, and on an error."""
        runs = next(states)
        stored, due = runs if self._stored else None, -math.inf
        try:
            while True:
                # With given centers, the first state comes before any pass has taken the fingerprint.
                if self._fingerprint and runs is not stored and (began := time.monotonic()) >= due:
                    self._write(runs, rows.transform)
                    stored, due = runs, began + (time.monotonic() - began) / _WRITING_SHARE
                if (state := next(states, None)) is None:
                    return runs
                runs = state
        finally:
            if self._fingerprint and runs is not stored:
                self._write(runs, rows.transform)

    def _set_fingerprint(self, fingerprint: int) -> None:
        self._fingerprint = f"{fingerprint % 2**64:016x}"

    def _read(self) -> Record | None:
        path = Path(self._target.location.url)
        if path.is_dir() and not any(path.iterdir()):
            return None
        try:
            record = read_record(path)
        except FileNotFoundError:
            return None
        if not {"call", "fingerprint", "runs"} <= record.attributes.keys():
            raise self._refusal("holds a model or labels, and no state of a fit")
        theirs = record.attributes["call"]
        for name in self._call | theirs:
            if (then := theirs.get(name)) != (now := self._call.get(name)):
                raise self._refusal(f"was made with {name} {then!r}, not {now!r}")
        return record

    def _write(self, runs: Sequence[Run], transform: Transform) -> None:
        packed = _pack([run.densified() for run in runs])
        attributes = {"call": self._call, "fingerprint": self._fingerprint, **packed.attributes}
        scaling: dict[str, Any] = (
            {} if transform.mean is None else {"mean": transform.mean, "scale": transform.deviation}
        )
        write_record(Record(attributes, {**packed.arrays, **scaling}), self._target)

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(f"The checkpoint {self._target} {reason}. Remove it or choose another path.")


def _comparable(parameter: Any) -> Any:
    """A parameter as JSON, to be compared with the stored one."""
    if isinstance(parameter, np.random.RandomState | np.random.Generator):
        return None  # Its state moves with every use, and only the seeding depends on it.
    if np.ndim(parameter) > 0:
        return f"array {hashlib.sha256(np.array(parameter, '<f8').tobytes()).hexdigest()[:16]}"
    return strict_json.encode(parameter)


def _fingerprint(block: BlockState, _shared: None) -> int:
    """Step: a hash of the rows and their weights. Hashes of blocks add up to that of the whole."""
    values, weights, positions = block.block.values, block.block.weights, block.block.positions()
    of_weights = 0 if weights is None else hash_rows(weights.reshape(-1, 1), positions, seed=2)
    return hash_rows(values, positions, seed=1) + of_weights


def _pack(runs: Sequence[Run]) -> Record:
    """Runs are stacked, so that a write costs the same few files however many there are."""
    tables: dict[str, list[np.ndarray]] = {"centers": [run.centers for run in runs]}
    described = []
    for run in runs:
        costs = {}
        for name in _CLUSTERINGS:
            if found := getattr(run, name):
                table = np.hstack([found.centers, found.totals.sums, found.totals.tallies])
                tables.setdefault(name, []).append(table)
                costs[name] = found.cost
        described.append(
            {
                "k": len(run.centers),
                "history": run.history,
                "costs": costs,
                "iterations": run.iterations,
                "closing": run.stage is not Stage.ITERATING,  # The format holds the stage as this flag and "done".
                "converged": run.converged,
                "done": run.done,
                "variance": run.variance,
            }
        )
    return Record({"runs": described}, {name: np.vstack(parts) for name, parts in tables.items()})


def _unpack(record: Record) -> list[Run]:
    left, d = dict(record.arrays), record.arrays["centers"].shape[1]

    def take(name: str, k: int) -> np.ndarray:
        taken, left[name] = np.split(left[name], [k])
        return taken

    runs = []
    for described in record.attributes["runs"]:
        k, fields = described["k"], {name: described[name] for name in ("iterations", "converged", "variance")}
        stage = Stage.DONE if described["done"] else Stage.FINAL_PASS if described["closing"] else Stage.ITERATING
        for name, cost in described["costs"].items():
            centers, sums, tallies = (part.copy() for part in np.hsplit(take(name, k), [d, -4]))
            fields[name] = Clustering(centers, Totals(sums, tallies), cost)
        runs.append(Run(take("centers", k), history=tuple(described["history"]), stage=stage, **fields))
    return runs
