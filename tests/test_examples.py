"""Every example runs, and finds what it sets out to show."""

import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"

FINDINGS = {
    "cloudy_series": lambda names: names["score"] > 0.95,
    "elbow": lambda names: names["sweep"].best_k == 7,
    "iris": lambda names: names["jaccard"] == pytest.approx(3075 / 4419),
    "land_cover": lambda names: (
        sorted(names["model"].cluster_centers_[:, 2].round(-2)) == sorted(names["SPECTRA"]["B08"])
        and Path("output/land_cover.tif").exists()
    ),
    "raster": lambda names: (
        sorted(names["model"].cluster_centers_.round(-2).tolist()) == sorted(names["SPECTRA"].tolist())
    ),
    "segments": lambda names: names["centers"].to_numpy() == pytest.approx(names["TYPICAL"], rel=0.03),
    "shapes": lambda names: names["score"] > 0.95,
    "table": lambda names: names["wines"].groupby("cultivar").cluster.median().nunique() == 3,
    "weather_regimes": lambda names: names["score"] == 1,
}

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_no_example_is_left_out():
    assert {path.stem for path in EXAMPLES.glob("*.py")} == {
        *FINDINGS,
        "embeddings",
        "deduplicate",
        "quickstart",
        "scheduler",
        "topics",
    }


@pytest.mark.parametrize("name", FINDINGS)
def test_an_example_finds_its_clusters_and_draws_them(name):
    assert FINDINGS[name](runpy.run_path(str(EXAMPLES / f"{name}.py")))
    assert plt.imread(f"output/{name}.png").std() > 0


def test_the_topics_are_printed_with_their_words_and_texts(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["topics.py"])
    runpy.run_path(str(EXAMPLES / "topics.py"))
    topics = capsys.readouterr().out.strip().split("\n\n")
    assert len(topics) == 12
    assert any("filter" in words and "filter" in text.lower() for words, text, *_ in map(str.splitlines, topics))


def test_each_planted_copy_is_found_once():
    pairs = [sorted((row, (row - 5001) % 20_000)) for row in range(0, 20_000, 100)]
    found = runpy.run_path(str(EXAMPLES / "deduplicate.py"))["duplicates"]
    assert sorted(found) == sorted(f"doc-{later}" for _, later in pairs)


def test_the_quickstart_runs_on_its_own_cluster():
    output = subprocess.check_output([sys.executable, EXAMPLES / "quickstart.py"], text=True)
    assert "273,280 pixels in 8 clusters" in output
    assert plt.imread("output/quickstart.png").std() > 0


def test_a_fit_and_a_sweep_go_to_a_running_scheduler(shared_client, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["scheduler.py", shared_client.scheduler.address])
    names = runpy.run_path(str(EXAMPLES / "scheduler.py"))
    assert names["model"].cluster_sizes_.tolist() == [60_000] * 5
    assert names["sweep"].best_k == 5


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # faiss's own
def test_an_index_on_our_centers_scans_no_more_rows(monkeypatch):
    pytest.importorskip("faiss")
    monkeypatch.setattr(sys, "argv", ["embeddings.py"])
    scanned = runpy.run_path(str(EXAMPLES / "embeddings.py"))["rows_scanned"]
    assert (scanned["dkmeans"] <= scanned["faiss"]).all()
