"""The rules that read a k off a sweep."""

import numpy as np

from dkmeans.algorithms.choosing.gap import LEAST_SHARE, Gaps

# A gap counts from this many standard errors on, and never below the least gap: higher figures call noise
# structure less often, and miss more faint clusters.
_CLEAR_ERRORS, _LEAST_GAP = 3.5, 0.02
# Gaps within this many standard errors of the widest are tied with it.
_TIED_ERRORS = 2.5
# Groups are distinct from this silhouette on. It must fall by the cliff's factor, and not rise again by the peak's.
_DISTINCT, _CLIFF, _PEAK = 0.5, 2, 1.25
# Fewer rows than this are outliers, and no group.
_LEAST_GROUP = 5
# A smaller change of slope is rounding.
_LEAST_BEND = 1e-6


def bend(ks: np.ndarray, sse: np.ndarray) -> int | None:
    """The k after which the curve flattens the most on logarithmic axes, where noise is about straight."""
    if len(ks) < 3 or not sse[0]:
        return None
    slopes = np.diff(np.log((sse / sse[0]).clip(min=LEAST_SHARE))) / np.diff(np.log(ks))
    bends = np.diff(slopes)
    return int(ks[1 + bends.argmax()]) if bends.max() > _LEAST_BEND else None


def recommend(
    sizes: list[np.ndarray], shares: np.ndarray, gaps: Gaps, silhouettes: np.ndarray, n_rows: int
) -> int | None:
    """The k that beats noise best, unless that only cuts up one large group beside small, distinct ones.

    Those stretch the noise until it is as easy to cut up as the data. But the silhouette falls off a cliff
    at the first k that splits the large group, and has no peak after it.
    """
    ks = np.array([len(each) for each in sizes])
    choice, widths = _beats_noise(ks, shares, gaps, n_rows), np.nan_to_num(silhouettes)
    top = int(widths.argmax())
    after, groups = widths[top + 1 :], np.count_nonzero(sizes[top] >= _LEAST_GROUP)
    if len(after) < 2 or groups < 2 or widths[top] < max(_DISTINCT, _CLIFF * after.max()):
        return choice
    return choice if choice and widths[ks == choice] > _PEAK * after.min() and choice > ks[top] else int(ks[top])


def _beats_noise(ks: np.ndarray, shares: np.ndarray, gaps: Gaps, n_rows: int) -> int | None:
    """Of the k that beat noise, and by about as much as any does, the one with the highest Calinski-Harabasz.

    That score alone suits two features: with one it climbs past the true k, and with many it falls from k=2.
    """
    clear = (ks > 1) & (gaps.values > np.maximum(_CLEAR_ERRORS * gaps.errors, _LEAST_GAP))
    if not clear.any():
        return None
    leading = clear & (gaps.values + _TIED_ERRORS * gaps.errors >= gaps.values[clear].max())
    # From the share of variance left, as the published score is 1 for a perfect fit.
    ks, shares = ks[leading], shares[leading].clip(min=LEAST_SHARE)
    return int(ks[np.argmax((1 - shares) / shares * (n_rows - ks) / (ks - 1))])
