"""Everything that dkmeans writes: the stored format and files of labels."""

from dkmeans.data.output.labels import check_label_target, write_labels
from dkmeans.data.output.record import Record, read_record, write_record
from dkmeans.data.output.target import Target

__all__ = ["Record", "Target", "check_label_target", "read_record", "write_labels", "write_record"]
