"""The one map-reduce: where it runs, and what stays in memory between passes."""

from dkmeans.engine.loaded import Loaded, View
from dkmeans.engine.local import rows_of_sample
from dkmeans.engine.opening import open_rows
from dkmeans.engine.plan import parse_limit
from dkmeans.engine.rows import Additive, Output, Rows

__all__ = ["Additive", "Loaded", "Output", "Rows", "View", "open_rows", "parse_limit", "rows_of_sample"]
