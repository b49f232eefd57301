"""Time dkmeans beside its peers, and print each suite as a Markdown table."""

import argparse
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Setting, print_table

# Each is a function of that name which yields the rows of its table.
SUITES = {
    "lloyd": "iterations",
    "peak": "iterations",
    "nearest": "search",
    "many_centers": "search",
    "default_fit": "stores",
    "streaming": "stores",
    "cluster": "stores",
    "many_workers": "scaling",
    "traffic": "scaling",
    "bounded": "scaling",
    "memory": "limits",
    "billion": "limits",
    "first_fit": "limits",
    "quality": "quality",
    "recovery": "quality",
    "choice": "choosing",
    "public_choice": "choosing",
    "sweeps": "choosing",
    "sparse": "sparse",
    "sparse_memory": "sparse",
    "shapes": "quality",
    "large_k": "large_k",
    "large_k_others": "large_k",
    "large_k_store": "large_k",
    "features": "features",
    "formats": "inputs",
    "many_files": "inputs",
    "gaps": "gaps",
    "after_fit": "after_fit",
    "regrouping": "after_fit",
    "updating": "after_fit",
    "starting": "after_fit",
    "breadth": "breadth",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--data", type=Path, help="folder of the public sets, for the suites on quality")
    parser.add_argument("--only", default="", help="run only the cases whose name matches this pattern")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every row count")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for suite in args.suites:
        with tempfile.TemporaryDirectory() as scratch:
            setting = Setting(Path(scratch), args.data, args.only, args.repeats, args.scale)
            print(f"\n### {suite}\n")
            print_table(getattr(import_module(f"benchmarks.{SUITES[suite]}"), suite)(setting))


if __name__ == "__main__":
    main()
