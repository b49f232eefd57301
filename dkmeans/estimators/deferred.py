"""A loaded model that has not yet imported scikit-learn, which takes longer than all else in a short prediction."""

from collections.abc import Callable, Iterable, Mapping
from typing import SupportsIndex

from dkmeans.estimators.methods import FittedMethods


class Deferred(FittedMethods):
    """Has an estimator's attributes and `FittedMethods`. Asked for anything more, it turns into that estimator."""

    _load_class: Callable[[], type]

    @staticmethod
    def of(name: str, load_class: Callable[[], type], attributes: Mapping[str, object]) -> Deferred:
        deferred = type(name, (Deferred,), {"_load_class": staticmethod(load_class)})()
        vars(deferred).update(attributes)
        return deferred

    def __getattr__(self, name: str) -> object:
        return getattr(_resolved(self), name)

    def __repr__(self) -> str:
        return repr(_resolved(self))

    def __dir__(self) -> Iterable[str]:
        return dir(_resolved(self))

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        return _resolved(self).__reduce_ex__(protocol)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` falls back on."""
        return self._load_class()


def _resolved(deferred: Deferred) -> object:
    """Change the object's class to the estimator's, in place, and return it."""
    estimator = deferred._load_class()
    for name, default in vars(estimator()).items():  # Parameters that are newer than the stored model, or never stored.
        vars(deferred).setdefault(name, default)
    vars(object)["__class__"].__set__(deferred, estimator)  # A plain assignment would meet the property above.
    return deferred
