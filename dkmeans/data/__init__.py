"""Any input as numbered blocks of rows, and labels back in the input's shape."""

from dkmeans.data.block import NO_LABEL, Block, Region
from dkmeans.data.catalog import FeatureSchema
from dkmeans.data.dataset import Data, open_data, reopen
from dkmeans.data.partition import Partition

__all__ = ["NO_LABEL", "Block", "Data", "FeatureSchema", "Partition", "Region", "open_data", "reopen"]
