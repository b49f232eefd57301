"""The benchmarks still run. Their figures are no test."""

import numpy as np
import pytest

from benchmarks import breadth, choosing, features, inputs, iterations, large_k
from benchmarks.harness import Setting


@pytest.mark.filterwarnings("ignore")  # The peers' own.
@pytest.mark.parametrize(
    ("suite", "only"), [(iterations.lloyd, "4M x 3"), (features.features, "cube"), (breadth.breadth, "`predict`, Dask")]
)
def test_a_suite_yields_comparisons(suite, only, tmp_path):
    rows = list(suite(Setting(tmp_path, None, only, repeats=1, scale=0.001)))
    assert rows
    assert all(row["speed-up"] > 0 for row in rows)


def test_the_suites_on_choosing_k_run(tmp_path):
    setting = Setting(tmp_path, None, "round|Gaussian|150 x", repeats=1, scale=0.001)
    assert [row["kind"] for row in choosing.choice(setting)][-2:] == ["all mixtures", "all clouds"]
    assert next(choosing.sweeps(setting))["speed-up"] > 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suite", [inputs.formats, inputs.many_files])
def test_the_suites_on_inputs_run(suite, tmp_path):
    rows = list(suite(Setting(tmp_path, None, "", repeats=1, scale=0.0001)))
    assert len(rows) > 2
    assert all(row["speed-up"] > 0 for row in rows)


def test_the_suite_on_a_store_at_large_k_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("VECTORS", str(tmp_path))
    np.save(tmp_path / "tokens.npy", np.random.default_rng(0).normal(size=(2000, 384)).astype("f2"))
    (row,) = large_k.large_k_store(Setting(tmp_path, None, "", repeats=1, scale=0.0001))
    assert 3 <= row["reads"] <= 8
