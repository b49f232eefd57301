"""Any input as numbered blocks of rows, and labels back in the input's shape."""

from dkmeans.data.block import Block, Region
from dkmeans.data.dataset import Data, open_data, reopen
from dkmeans.data.partition import Partition

__all__ = ["Block", "Data", "Partition", "Region", "open_data", "reopen"]
