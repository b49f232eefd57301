"""What every fit does before and after its algorithm: open the rows, seed, and sum up the run."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from dkmeans.algorithms import seeding
from dkmeans.algorithms.clustering import check_enough_rows
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.lloyd import Run
from dkmeans.algorithms.standardizing import measure_features, standardized
from dkmeans.data import Data, FeatureSchema
from dkmeans.engine import Rows, Transform, open_rows
from dkmeans.model.missing import AbsentFeaturesError, count_complete, with_missing_check
from dkmeans.model.parameters import check_size, feature_weights
from dkmeans.model.progress import progress
from dkmeans.model.record import Fit, Model

# Random starts are poor, so "auto" makes several.
_RANDOM_RUNS = 10


@dataclass(frozen=True)
class Settings:
    """The parameters that say how rows are read and measured, whatever the algorithm."""

    metric: Metric
    standardize: bool
    memory_limit: int | str
    verbose: bool | str
    missing: str
    feature_weight: object


def on_training_rows[T](
    function: Callable[[Rows], T], data: Data, settings: Settings, *, k: int, n_centers: int, weights: object = None
) -> T:
    """Call `function` with the rows of `data` for a fit: kept between passes, transformed, and with a progress bar.

    `k` is the most clusters of any run, and `n_centers` the centers of all the runs that share a pass.
    If the first pass finds features that no row has, `function` is called again on rows without them.
    """
    check_size(k, data.n_features)
    check_enough_rows(math.prod(data.shape), k)
    feature_factors = settings.metric.feature_factors(feature_weights(settings.feature_weight, data))
    transform = Transform(
        directions=settings.metric.directions, feature_factors=feature_factors, missing=settings.missing
    )

    def attempt(transform: Transform, passes: int) -> T:
        rows = open_rows(data, n_centers, transform=transform, weights=weights, memory_limit=settings.memory_limit)
        rows.progress.passes += passes
        with rows, progress(rows, settings.verbose):
            checked = rows if transform.has_gaps else with_missing_check(rows, data, settings.memory_limit)
            return function(
                _with_feature_moments(checked, settings) if settings.standardize or transform.has_gaps else checked
            )

    try:
        return attempt(transform, 0)
    except AbsentFeaturesError as absent:
        used, passes = absent.used, absent.passes
    return attempt(replace(transform, used=used), passes)


def _with_feature_moments(rows: Rows, settings: Settings) -> Rows:
    """Measure the features' means and deviations in one pass, and put them in the transform of the rows."""
    transform, moments = rows.transform, measure_features(rows)
    if not moments.weights.all():
        raise AbsentFeaturesError(moments.weights > 0, rows.passes)
    if transform.has_gaps:
        transform = replace(transform, feature_means=transform.widen(moments.mean_and_variance()[0]))
    return rows.through(standardized(transform, moments) if settings.standardize else transform)


def count_runs(init: object, n_init: int | str) -> int:
    """How many runs these parameters of `KMeans` ask for."""
    if not isinstance(init, str):
        return 1
    if n_init == "auto":
        return _RANDOM_RUNS if init == "random" else 1
    return int(n_init)


def given_start(given: np.ndarray, rows: Rows, metric: Metric) -> np.ndarray:
    """The points to start from, for centers in the input's units."""
    if np.isnan(rows.transform.narrow(given[0])).any():
        # NaN is fine in a feature that no row has. If that is so, this pass raises AbsentFeaturesError, and the
        # fit begins again without the feature.
        rows.map_reduce(count_complete, None)
        raise ValueError("The initial centers contain NaN in a feature that the data has.")
    return metric.project(rows.transform.to_points(given))


def seed(
    rows: Rows,
    ks: Sequence[int],
    init: str,
    metric: Metric,
    rng: np.random.Generator,
    search: seeding.Seeding | None = None,
) -> list[np.ndarray]:
    """Starting centers for a run at each of `ks`, from the same passes. `search` replaces the default seeding's own."""
    if init == "random":
        return seeding.random_rows(rows, ks, rng)
    return seeding.initial_centers(rows, ks, metric, rng, search)


def summarize(data: Data, rows: Rows, run: Run, metric: Metric, landmark_labels: np.ndarray | None = None) -> Fit:
    """The model that a finished `run` over the `rows` of `data` has made."""
    result = run.result
    model = Model(rows.transform.to_input(result.centers), metric, data.schema, rows.transform, landmark_labels)
    sizes = result.totals.sizes
    if landmark_labels is not None:
        sizes = np.bincount(landmark_labels, sizes).astype(np.int64)
    return Fit(
        model,
        sizes=sizes,
        weights=result.totals.weights.copy(),
        inertia=result.cost,
        training_distance=metric.typical_distance(result.cost, result.totals.weights.sum()),
        inertia_history=np.array(run.history),
        n_iter=run.iterations,
        converged=run.converged,
        n_passes=rows.passes + data.counting_passes,
        n_missing=rows.size - int(sizes.sum()),
    )


def summarize_update(model: Model, data: Data, rows: Rows, run: Run, weights: np.ndarray) -> Fit:
    """Like `summarize`, for a run that went on from `model`, whose clusters now hold `weights`."""
    fit = summarize(data, rows, run, model.metric)
    # The way to the input's units and back may round a center that has not moved.
    unmoved = (run.result.centers == model.transform.round_tripped(model.points)).all(axis=1, keepdims=True)
    return replace(
        fit, model=replace(model, centers=np.where(unmoved, model.centers, fit.model.centers)), weights=weights
    )


def fit_of_centers(centers: ArrayLike, metric: Metric) -> Fit:
    """A fit that has these centers, and has seen no rows."""
    values = np.array(centers, np.float64, order="C")
    if values.ndim != 2 or not values.size:
        raise ValueError(f"The centers must be an array of clusters by features; got the shape {values.shape}.")
    if not np.isfinite(values).all():
        raise ValueError("The centers contain NaN or infinity.")
    if metric.directions and not values.any(axis=1).all():
        raise ValueError(f"Center {values.any(axis=1).argmin()} is all zeros, and so has no direction.")
    k, n_features = values.shape
    check_size(k, n_features)
    columns = list(getattr(centers, "columns", ()))
    names = tuple(columns) if columns and all(isinstance(name, str) for name in columns) else None
    schema = FeatureSchema(names=names, dims={"feature": n_features} if names else {})
    model = Model(metric.project(values), metric, schema, Transform(directions=metric.directions))
    return Fit(
        model,
        sizes=np.zeros(k, np.int64),
        weights=np.zeros(k),
        inertia=np.nan,
        training_distance=np.nan,
        inertia_history=np.empty(0),
        n_iter=0,
        converged=False,
        n_passes=0,
        n_missing=0,
    )


def warn_of_missing(fit: Fit) -> None:
    """Warn of rows that were left out, unless the caller has said what marks them or what to do with them."""
    if fit.n_missing and fit.model.schema.nodata is None and fit.model.transform.missing == "auto":
        reason = "are missing or all zero" if fit.model.metric.directions else "hold missing values"
        warnings.warn(f"{fit.n_missing:,} rows {reason}; they are left out and labelled -1.", stacklevel=3)


def warn_of_repeats(fit: Fit, k: int) -> None:
    """Warn if fewer than `k` clusters have any rows."""
    from sklearn.exceptions import ConvergenceWarning

    if (found := np.count_nonzero(fit.sizes)) < k:
        message = f"Found {found} distinct clusters, fewer than n_clusters={k}: rows repeat, or the run ended early."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
