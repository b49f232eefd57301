"""The one map-reduce: where it runs, and what stays in memory between passes.

Read `rows` first. `opening` makes rows from an input, by the memory `plan`. The `local` or the `distributed`
backend then runs each pass, as one task for each `shard` of blocks.
"""

from dkmeans.engine.local import rows_of_sample
from dkmeans.engine.machine import parse_limit
from dkmeans.engine.opening import open_rows
from dkmeans.engine.rows import Derived, Rows
from dkmeans.engine.shard import Additive, Output
from dkmeans.engine.state import BlockState
from dkmeans.engine.transform import Transform

__all__ = [
    "Additive",
    "BlockState",
    "Derived",
    "Output",
    "Rows",
    "Transform",
    "open_rows",
    "parse_limit",
    "rows_of_sample",
]
