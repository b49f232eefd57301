"""Any input as numbered blocks of rows, and labels back in the input's shape.

`formats` sees an input as a cube or a table. Choosing its features gives `Data`: a `FeatureSchema` that says what
they are, a `Source` that reads boxes of stored values, and a `Decoder` that turns each box into a `Block` of rows.
"""

from dkmeans.data.block import NO_LABEL, Block, Region
from dkmeans.data.companions import read_array
from dkmeans.data.dataset import Data
from dkmeans.data.matching import match
from dkmeans.data.opening import open_data, open_like
from dkmeans.data.partition import Partition
from dkmeans.data.schema import FeatureSchema, listing

__all__ = [
    "NO_LABEL",
    "Block",
    "Data",
    "FeatureSchema",
    "Partition",
    "Region",
    "listing",
    "match",
    "open_data",
    "open_like",
    "read_array",
]
