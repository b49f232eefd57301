"""Everything that dkmeans writes: the stored format and files of labels."""

from dkmeans.storage.labels import check_label_target, write_labels
from dkmeans.storage.record import Record, read_record, write_record
from dkmeans.storage.target import Target

__all__ = ["Record", "Target", "check_label_target", "read_record", "write_labels", "write_record"]
