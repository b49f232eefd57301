"""Choosing k: fit many on the same passes, score them, and recommend one."""

from dkmeans.selection.fitting import elbow
from dkmeans.selection.sweep import Sweep

__all__ = ["Sweep", "elbow"]
