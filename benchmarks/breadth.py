"""Every public call, over a covering selection of inputs and shapes, beside its usual alternative."""

import contextlib
import io
import pickle
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import sklearn.cluster as sk
import sklearn.metrics
import xarray as xr
import zarr
from matplotlib import pyplot
from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure

import dkmeans
from benchmarks import datasets
from benchmarks.harness import Row, Setting, duel
from dkmeans import KMeans
from dkmeans.engine.cluster import running_on

Pair = tuple[Callable[[], Any], str, Callable[[], Any]]


@dataclass
class Case:
    call: str
    form: str
    n: int
    d: int
    k: int
    dtype: str = "float32"
    folder: Path = Path()

    @cached_property
    def rows(self) -> np.ndarray:
        rows = datasets.blobs(self.n, self.d, self.k, seed=1)
        return ((rows * 3 + 128).clip(0, 255) if self.dtype == "uint8" else rows).astype(self.dtype)

    @cached_property
    def input(self) -> tuple[Any, Callable[[], Any]]:
        """The rows as dkmeans is given them, and how a user of scikit-learn would load that."""
        rows, path = self.rows, self.folder / f"{uuid.uuid4().hex}.{self.form.lower()}"
        if self.form in ("Zarr", "cluster"):
            return datasets.to_zarr(path.with_suffix(".zarr"), rows), lambda: zarr.open_array(
                path.with_suffix(".zarr")
            )[:]
        if self.form == "Dask":
            lazy = da.from_array(rows, chunks=(max(self.n // 16, 75), -1))
            return lazy, lazy.compute
        if self.form == "xarray":
            cube = xr.DataArray(rows.T.reshape(self.d, 50, -1).copy(), dims=("band", "y", "x"))
            return dkmeans.open_data(cube, features="band"), lambda: cube.values.reshape(self.d, -1).T
        if self.form in ("NumPy", "Fortran"):
            array = np.asarray(rows, order="F" if self.form == "Fortran" else "C")
            return array, lambda: array
        frame = pd.DataFrame(rows).add_prefix("x")
        if self.form == "pandas":
            return frame, lambda: frame
        getattr(frame, f"to_{self.form.lower()}")(path, index=False)
        return path, partial(getattr(pd, f"read_{self.form.lower()}"), path)

    @cached_property
    def models(self) -> tuple[KMeans, sk.KMeans]:
        options = {"init": self.rows[: self.k].astype(float), "max_iter": 2}
        return KMeans(self.k, **options).fit(self.input[0]), sk.KMeans(self.k, **options).fit(self.input[1]())


def _fit(case: Case) -> Pair:
    (source, load), name = case.input, case.call.removesuffix(".fit")
    ours = getattr(dkmeans, name)(case.k, random_state=0)
    theirs = (
        sk.SpectralClustering(case.k, affinity="nearest_neighbors") if "Spectral" in name else getattr(sk, name)(case.k)
    )
    theirs.set_params(random_state=0)
    return lambda: np.asarray(ours.fit(source).labels_), "scikit-learn", lambda: theirs.fit(load())


def _metric(case: Case) -> Pair:
    """scikit-learn has no other metric, so its users normalize the rows or settle for the Euclidean one."""
    from sklearn.preprocessing import normalize

    (source, load), metric = case.input, case.call.split()[0]
    prepare = normalize if metric == "cosine" else np.asarray
    ours, theirs = KMeans(case.k, metric=metric, random_state=0), sk.KMeans(case.k, random_state=0)
    return (
        lambda: np.asarray(ours.fit(source).labels_),
        "scikit-learn, Euclidean",
        lambda: theirs.fit(prepare(load())),
    )


def _use(case: Case) -> Pair:
    (source, load), (ours, theirs) = case.input, (getattr(model, case.call) for model in case.models)
    return lambda: np.asarray(ours(source)), "scikit-learn", lambda: theirs(load())


def _partial_fit(case: Case) -> Pair:
    ours, theirs = (library.MiniBatchKMeans(case.k).partial_fit(case.rows) for library in (dkmeans, sk))
    return partial(ours.partial_fit, case.rows), "scikit-learn", partial(theirs.partial_fit, case.rows)


def _sweep(case: Case) -> Pair:
    (source, load), ks = case.input, range(2, case.k + 1)

    def loop() -> list[float]:
        rows = load()
        return [sk.KMeans(k, random_state=0).fit(rows).inertia_ for k in ks]

    return (partial(dkmeans.elbow, source, ks, method=case.call.split()[1], random_state=0), "scikit-learn fits", loop)


def _score(case: Case) -> Pair:
    (source, load), labels, ours = (case.input, np.asarray(case.models[0].labels_), getattr(dkmeans.metrics, case.call))
    if case.call in ("adjusted_rand_score", "pair_jaccard_score"):
        theirs = getattr(sklearn.metrics, case.call, sklearn.metrics.pair_confusion_matrix)
        return (
            partial(ours, labels, labels[::-1].copy()),
            "scikit-learn",
            partial(theirs, labels, labels[::-1].copy()),
        )
    options = {"sample_size": min(case.n, 10_000)} if case.call == "silhouette_score" else {}
    theirs = partial(getattr(sklearn.metrics, case.call), labels=labels.ravel(), **options)
    return partial(ours, source, labels, **options), "scikit-learn", lambda: theirs(load())


def _plot(case: Case) -> Pair:
    model, name, source = case.models[0], case.call.removeprefix("plot."), case.input[0]
    labels = np.asarray(model.labels_)
    if name == "clusters":
        given, plain = (model, source), lambda ax: ax.scatter(*case.rows.T[:2], c=labels, s=4)
    elif name == "label_map":
        given, plain = (model.labels_,), lambda ax: ax.figure.colorbar(ax.imshow(labels))
    elif name == "elbow":
        sweep = dkmeans.elbow(source)
        given, plain = (sweep,), lambda ax: ax.plot(sweep.k, sweep.sse)
    else:
        given, plain = (model,), lambda ax: ax.plot(model.inertia_history_)

    def render(draw: Callable[..., Any]) -> None:
        figure = Figure()
        draw(ax=figure.subplots())
        figure.savefig(io.BytesIO(), format="png")

    return (partial(render, partial(getattr(dkmeans.plot, name), *given)), "bare Matplotlib", partial(render, plain))


def _animation(case: Case) -> Pair:
    start = case.rows[: case.k]

    def ours() -> None:
        dkmeans.plot.iterations(KMeans(case.k, init=start, max_iter=FRAMES, tol=0), case.input[0]).to_jshtml()
        pyplot.close()

    def theirs() -> None:
        rows, (figure, ax), model = case.input[1](), pyplot.subplots(), sk.KMeans(case.k, init=start, max_iter=1)

        def draw(_frame: int) -> None:
            model.set_params(init=model.fit(rows).cluster_centers_)
            ax.clear()
            ax.scatter(*rows.T[:2], c=model.labels_, s=4)

        FuncAnimation(figure, draw, FRAMES).to_jshtml()
        pyplot.close()

    return ours, "scikit-learn and Matplotlib", theirs


def _store(case: Case) -> Pair:
    (ours, theirs), path, pickled = (
        case.models,
        case.folder / f"{uuid.uuid4().hex}.zarr",
        case.folder / "model.pickle",
    )
    save, dump = partial(ours.save, path, overwrite=True), lambda: pickled.write_bytes(pickle.dumps(theirs))
    save(), dump()
    if case.call == "save":
        return save, "pickle", dump
    return partial(dkmeans.load_model, path), "pickle", lambda: pickle.loads(pickled.read_bytes())


def _command(case: Case) -> Pair:
    source, name, model = case.input[0], case.call.split()[1], case.folder / f"{uuid.uuid4().hex}.zarr"
    case.models[0].save(model)
    (case.folder / "model.pickle").write_bytes(pickle.dumps(case.models[1]))
    arguments, work = {
        "fit": (
            f"{source} -k {case.k} --seed 0 -o out.zarr --overwrite",
            f"out = KMeans({case.k}, random_state=0).fit(X).labels_",
        ),
        "predict": (
            f"{model} {source} -o out.npy --overwrite",
            "out = pickle.load(open('model.pickle', 'rb')).predict(X)",
        ),
        "elbow": (
            f"{source} -k 2:{case.k} --seed 0",
            f"out = [KMeans(k, random_state=0).fit(X).inertia_ for k in range(2, {case.k + 1})]",
        ),
    }[name]
    imports = "import numpy, pickle, zarr; from sklearn.cluster import KMeans"
    script = f"{imports}; X = zarr.open('{source}')[:]; {work}"
    run = partial(subprocess.run, cwd=case.folder, check=True, capture_output=True)
    ours = [sys.executable, "-m", "dkmeans", name, *arguments.split()]
    return (
        partial(run, ours),
        "a scikit-learn script",
        partial(run, [sys.executable, "-c", f"{script}; numpy.save('peer', out)"]),
    )


SMALL, MEDIUM, LARGE = 150, 100_000, 10_000_000
FRAMES = 3
CASES: dict[Callable[[Case], Pair], list[Case]] = {
    _fit: [
        Case("KMeans.fit", "NumPy", SMALL, 7, 2),
        Case("KMeans.fit", "pandas", SMALL, 7, 37),
        Case("KMeans.fit", "Zarr", SMALL, 50, 2),
        Case("KMeans.fit", "CSV", SMALL, 7, 2),
        Case("KMeans.fit", "NumPy", MEDIUM, 1, 2),
        Case("KMeans.fit", "pandas", MEDIUM, 7, 37, "float64"),
        Case("KMeans.fit", "Fortran", MEDIUM, 300, 37, "float16"),
        Case("KMeans.fit", "NumPy", MEDIUM, 7, 5000),
        Case("KMeans.fit", "CSV", MEDIUM, 50, 37),
        Case("KMeans.fit", "Dask", LARGE, 1, 2),
        Case("KMeans.fit", "xarray", LARGE, 7, 37, "uint8"),
        Case("KMeans.fit", "cluster", LARGE, 7, 2),
        Case("MiniBatchKMeans.fit", "NumPy", SMALL, 7, 2),
        Case("MiniBatchKMeans.fit", "Dask", MEDIUM, 50, 37),
        Case("MiniBatchKMeans.fit", "Parquet", MEDIUM, 7, 2),
        Case("MiniBatchKMeans.fit", "NumPy", MEDIUM, 7, 5000),
        Case("SpectralKMeans.fit", "NumPy", SMALL, 7, 2),
        Case("SpectralKMeans.fit", "Zarr", 10_000, 7, 2),
    ],
    _partial_fit: [Case("partial_fit", "NumPy", SMALL, 7, 2), Case("partial_fit", "NumPy", MEDIUM, 50, 37)],
    _metric: [
        Case("manhattan fit", "NumPy", SMALL, 7, 2),
        Case("manhattan fit", "NumPy", MEDIUM, 50, 37),
        Case("manhattan fit", "NumPy", LARGE, 7, 2, "uint8"),
        Case("chebyshev fit", "NumPy", SMALL, 50, 37),
        Case("cosine fit", "pandas", SMALL, 300, 2),
        Case("chebyshev fit", "Zarr", MEDIUM, 7, 37),
        Case("chebyshev fit", "NumPy", MEDIUM, 300, 2),
        Case("cosine fit", "NumPy", MEDIUM, 300, 37),
    ],
    _use: [
        Case("predict", "NumPy", SMALL, 7, 2),
        Case("predict", "Dask", SMALL, 7, 2),
        Case("predict", "NumPy", MEDIUM, 300, 5000, "float16"),
        Case("predict", "NumPy", LARGE, 1, 37),
        Case("predict", "Fortran", LARGE, 7, 2),
        Case("predict", "xarray", MEDIUM, 300, 2),
        Case("predict", "CSV", MEDIUM, 7, 2),
        Case("predict", "Parquet", LARGE, 7, 37),
        Case("predict", "cluster", LARGE, 7, 37),
        Case("transform", "pandas", SMALL, 7, 37),
        Case("transform", "NumPy", MEDIUM, 300, 37, "float64"),
        Case("transform", "Zarr", LARGE, 7, 2, "uint8"),
        Case("score", "xarray", SMALL, 7, 2),
        Case("score", "Dask", MEDIUM, 50, 5000),
        Case("score", "NumPy", LARGE, 7, 2),
        Case("score", "pandas", LARGE, 7, 37),
    ],
    _sweep: [
        Case("elbow restart", "NumPy", SMALL, 7, 10),
        Case("elbow restart", "Parquet", MEDIUM, 50, 10),
        Case("elbow restart", "Zarr", LARGE, 7, 5, "uint8"),
        Case("elbow merge", "NumPy", SMALL, 7, 10),
        Case("elbow merge", "cluster", LARGE, 1, 5),
    ],
    _score: [
        Case(call, form, n, 7, 37)
        for call, large in {
            "adjusted_rand_score": "NumPy",
            "pair_jaccard_score": "NumPy",
            "calinski_harabasz_score": "Zarr",
            "davies_bouldin_score": "Dask",
            "silhouette_score": "NumPy",
        }.items()
        for form, n in (("NumPy", SMALL), (large, LARGE))
    ]
    + [Case("davies_bouldin_score", "NumPy", MEDIUM, 50, 5000), Case("silhouette_score", "NumPy", MEDIUM, 300, 2)],
    _plot: [
        Case("plot.clusters", "NumPy", SMALL, 7, 2),
        Case("plot.clusters", "Zarr", MEDIUM, 7, 37),
        Case("plot.label_map", "xarray", LARGE, 7, 37, "uint8"),
        Case("plot.convergence", "NumPy", SMALL, 7, 2),
        Case("plot.elbow", "NumPy", SMALL, 7, 2),
    ],
    _animation: [Case("plot.iterations", "NumPy", SMALL, 7, 2), Case("plot.iterations", "Zarr", MEDIUM, 7, 37)],
    _store: [Case(call, "NumPy", MEDIUM, 50, 37) for call in ("save", "load_model")],
    _command: [
        Case("dkmeans fit", "Zarr", SMALL, 7, 2),
        Case("dkmeans fit", "Zarr", LARGE, 7, 37, "uint8"),
        Case("dkmeans predict", "Zarr", LARGE, 7, 37),
        Case("dkmeans elbow", "Zarr", MEDIUM, 50, 10),
    ],
}


def breadth(setting: Setting) -> Iterator[Row]:
    for pair, cases in CASES.items():
        for listed in cases:
            name = f"`{listed.call}`, {listed.form}, {listed.n:,} x {listed.d} {listed.dtype}, k={listed.k}"
            if setting.wants(name):
                case = Case(**vars(listed) | {"n": setting.rows(listed.n), "folder": setting.scratch})
                with running_on(workers=2) if case.form == "cluster" else contextlib.nullcontext():
                    yield duel(name, *pair(case), setting.repeats)
