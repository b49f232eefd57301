"""Pictures of a fit, in Matplotlib. Each draws on the axes it is given, or on new ones, and shows nothing."""

from dkmeans.plot.centers import profiles
from dkmeans.plot.curves import convergence, elbow
from dkmeans.plot.maps import label_map
from dkmeans.plot.scatter import clusters, iterations

__all__ = ["clusters", "convergence", "elbow", "iterations", "label_map", "profiles"]
