"""The rules that read a k off a sweep."""

from collections.abc import Callable, Sequence

import numpy as np

from dkmeans.algorithms.choosing.dips import Dip

# A smaller share of the squared error, or a smaller change of slope, is rounding.
LEAST_SHARE, _LEAST_BEND = 1e-20, 1e-6
# How far Calinski-Harabasz must rise to speak for one more cluster.
_CLEAR_RISE = 1.05


def bend(ks: np.ndarray, sse: np.ndarray) -> int | None:
    """The k after which the curve flattens the most on logarithmic axes, where noise is about straight."""
    if len(ks) < 3 or not sse[0]:
        return None
    slopes = np.diff(np.log((sse / sse[0]).clip(min=LEAST_SHARE))) / np.diff(np.log(ks))
    bends = np.diff(slopes)
    return int(ks[1 + bends.argmax()]) if bends.max() > _LEAST_BEND else None


def recommend(ks: Sequence[int], dip_at: Callable[[int], Dip], calinski_harabasz: np.ndarray) -> int | None:
    """The largest k at which the density clearly dips between all neighbouring clusters.

    It is one more if Calinski-Harabasz peaks there, unless that k clearly cuts a group in two.
    """
    apart = next((k for k in reversed(ks) if k > 1 and dip_at(k).is_clear), None)
    if apart is None or apart + 1 not in ks[:-1]:
        return apart
    scores = dict(zip(ks, np.nan_to_num(calinski_harabasz), strict=True))
    peaks = scores[apart + 1] == max(scores.values()) > _CLEAR_RISE * scores[apart]
    return apart + 1 if peaks and not dip_at(apart + 1).is_ruled_out else apart
