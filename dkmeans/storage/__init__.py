"""Everything that dkmeans writes: the stored format, and files of labels."""

from dkmeans.storage.label_map import LabelMap
from dkmeans.storage.labels import check_label_target, is_table, write_labels, write_table
from dkmeans.storage.record import Record, read_record, write_record
from dkmeans.storage.target import Target

__all__ = [
    "LabelMap",
    "Record",
    "Target",
    "check_label_target",
    "is_table",
    "read_record",
    "write_labels",
    "write_record",
    "write_table",
]
