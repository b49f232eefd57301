"""The one map-reduce: where it runs, and what stays in memory between passes."""

from dkmeans.engine.local import rows_of_sample
from dkmeans.engine.opening import open_rows
from dkmeans.engine.plan import parse_limit
from dkmeans.engine.rows import Additive, Output, Rows
from dkmeans.engine.state import BlockState, Transform

__all__ = ["Additive", "BlockState", "Output", "Rows", "Transform", "open_rows", "parse_limit", "rows_of_sample"]
