"""Collecting the notes on how a log was read, and logging each once."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from string.templatelib import Template
from typing import Self, SupportsInt

from valuecast.diagnostics import Diagnostic
from valuecast.tables.formatting import format_count, format_names


@dataclass
class _Occurrences:
    """What completes a note: the columns that it applies to, or a count with text after it."""

    column_names: dict[str, None] = field(default_factory=dict)
    count: int = 0
    noun: str = ""
    suffix: str = ""


class DiagnosticCollector:
    """Distinct notes, in order of first occurrence. Iteration yields them as `Diagnostic`s."""

    def __init__(self, notes: Iterable[str] = ()) -> None:
        self._notes = {Diagnostic(note): _Occurrences() for note in notes}
        self._logged: set[str] = set()

    def add_note(self, message: Template | str, *column_names: str, code: str = "") -> None:
        """Add a sentence, or with `column_names` a phrase that a list of columns will follow."""
        occurrences = self._notes.setdefault(Diagnostic(message, code), _Occurrences())
        occurrences.column_names |= dict.fromkeys(column_names)

    def add_count(
        self, prefix: Template | str, count: SupportsInt, noun: str, suffix: object, *, code: str
    ) -> None:
        """Add a sentence around `count`, unless it is 0. Counts with the same `prefix` add up."""
        if int(count):
            blank = _Occurrences(noun=noun, suffix=Diagnostic(suffix))
            self._notes.setdefault(Diagnostic(prefix, code), blank).count += int(count)

    def merge_notes(self, other: Self) -> None:
        for note, found in other._notes.items():
            if found.count:
                self.add_count(note, found.count, found.noun, found.suffix, code=note.code)
            else:
                self.add_note(note, *found.column_names)

    def log_notes(self) -> None:
        """Log each note that has not been logged yet, as a warning."""
        for note in self:
            if note not in self._logged:
                self._logged.add(note)
                logging.getLogger("valuecast").warning(note)

    def __iter__(self) -> Iterator[Diagnostic]:
        for start, found in self._notes.items():
            if found.count:
                counted = format_count(found.count, found.noun)
                note = Diagnostic(t"{start} {counted}{found.suffix}", start.code)
                note.parameters = start.parameters | {"count": found.count}
            elif found.column_names:
                note = Diagnostic(t"{start}: {format_names(found.column_names, 20)}.", start.code)
                note.parameters = start.parameters | {"columns": tuple(found.column_names)}
            else:
                note = start
            yield note
