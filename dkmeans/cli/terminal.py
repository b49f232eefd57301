"""What the commands print. Names and values from the user's data never act on the terminal."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

_SECRET_OPTION = re.compile("key|secret|token|pass|credential|auth|connection_string", re.IGNORECASE)
# A shorter value would blank out parts of ordinary words.
_SHORTEST_SECRET = 6


@dataclass(frozen=True)
class Summary:
    """The outcome of a command, as JSON values for programs and as named lines for people."""

    figures: Mapping[str, object]
    lines: Mapping[str, str]
    table: str = ""  # follows the lines

    def __or__(self, other: Summary) -> Summary:
        figures, lines = {**self.figures, **other.figures}, {**self.lines, **other.lines}
        return Summary(figures, lines, self.table + other.table)


@dataclass(frozen=True, repr=False)
class Terminal:
    as_json: bool = False
    storage_options: Mapping[str, object] | None = None

    def say(self, message: str) -> None:
        """Print one line on stderr, without the credentials that another library may have quoted."""
        message = re.sub(r"(?<=://)[^/\s]*@", "", message)
        message = re.sub(r"(://[^\s?]*)\?\S+", r"\1", message)
        for secret in _secrets(self.storage_options or {}):
            message = message.replace(secret, "***")
        print(_printable(re.sub(r"\s*\n\s*", " ", message)), file=sys.stderr, flush=True)

    def report(self, summary: Summary) -> None:
        """Print the outcome on stdout."""
        if self.as_json:
            print(json.dumps(summary.figures, allow_nan=False))
            return
        width = max(map(len, summary.lines))
        for name, text in summary.lines.items():
            print(f"{name:<{width}}  {_printable(text)}")
        if summary.table:
            print(f"\n{summary.table}")


def columns(table: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table, with its cells aligned to the right."""
    cells = [list(map(_printable, line)) for line in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.rjust, line, widths, strict=True)) for line in cells]


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _secrets(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif _SECRET_OPTION.search(name) and len(str(value)) >= _SHORTEST_SECRET:
            yield str(value)
