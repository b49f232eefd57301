"""Errors that name parameters. The names are data, so that the command line can word them as its options."""

import math
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Parameter:
    """A parameter that a message names. Its text is what a Python program would write.

    >>> print(Parameter("tol"), Parameter("features", ...), Parameter("csv", {"header": False}, of="open_data"))
    tol features= open_data(..., csv={'header': False})
    """

    name: str
    value: object = None  # `...` stands for a value that the user is to choose
    of: str = ""  # the function that takes it, if that is not the one that failed

    def __str__(self) -> str:
        if self.value is None:
            text = self.name
        elif self.value is ...:
            text = f"{self.name}="
        elif isinstance(self.value, float) and math.isnan(self.value):
            text = f"{self.name}=np.nan"
        else:
            text = f"{self.name}={self.value!r}"
        return f"{self.of}(..., {text})" if self.of else text


class ParameterError(ValueError):
    """A ValueError whose message is given in parts: text, and the parameters that it names.

    >>> error = ParameterError("Say with ", Parameter("features", ...), " which axis holds the features.")
    >>> str(error)
    'Say with features= which axis holds the features.'
    >>> error.worded(lambda parameter: f"--{parameter.name}")
    'Say with --features which axis holds the features.'
    """

    def __init__(self, *parts: str | Parameter) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts = parts

    def worded(self, word: Callable[[Parameter], str]) -> str:
        """The message, with each parameter as `word` writes it."""
        return "".join(word(part) if isinstance(part, Parameter) else part for part in self.parts)


class ExistsError(ParameterError, FileExistsError):
    """An output is already there."""
