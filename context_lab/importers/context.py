"""The state of one import: its position, its problems, and the lab's existing calls."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from context_lab.core import Json

type CallIdsByThread = Mapping[str, Collection[str]]  # the calls that the lab already stores
MAX_PROBLEMS_PER_FILE = 20  # distinct problems; the rest are only counted


class ValidatedFields(NamedTuple):
    """The fields of a request other than its messages. `hash` is that of `logged`."""

    api_name: str
    logged: Json  # as read from the log
    valid: Json  # `logged` without the fields that cannot be parsed
    hash: str


@dataclass
class ImportContext:
    """State that all importers share during one import."""

    problems: list[str]  # formatted warnings for the user, such as skipped records
    stored_call_ids: CallIdsByThread = field(default_factory=dict)
    source: str = ""  # the name of the current file
    line_number: int = 0
    character_offset: int = 0  # within the current file
    last_request_fields: ValidatedFields | None = None
    # The first line number and the count, by file and problem.
    _pending_problems: dict[tuple[str, str], tuple[int, int]] = field(default_factory=dict)
    _occurrences: Counter[str] = field(default_factory=Counter)

    def start_file(self, source: str) -> None:
        """Reset the position and the occurrence counts for the file named `source`."""
        self.source, self.line_number, self.character_offset = source, 0, 0
        self._occurrences.clear()

    def report_problem(self, problem: str) -> None:
        """Record `problem` at the current line. Repeats are counted, not listed."""
        key = self.source, problem
        is_full = len(self._pending_problems) >= MAX_PROBLEMS_PER_FILE
        if is_full and key not in self._pending_problems:
            key = self.source, "other problems"
        first_line, count = self._pending_problems.get(key, (self.line_number, 0))
        self._pending_problems[key] = first_line, count + 1

    def report_malformed_record(self, format_name: str, error: Exception) -> None:
        """Report that a record of `format_name` was skipped because of `error`."""
        # Other errors' messages can quote the record, and problems are saved in notebooks.
        cause = f"it lacks {error}" if type(error) is KeyError else "a field has the wrong type"
        self.report_problem(f"skipped a malformed record ({format_name}): {cause}")

    def pop_problems(self) -> list[str]:
        """Return the pending problems as formatted lines, and clear them."""
        pending, self._pending_problems = self._pending_problems, {}
        return [_format_problem(*key, *location) for key, location in pending.items()]

    def count_occurrence(self, key: str) -> int:
        """Increment the count of `key` in the current file, and return its previous count.

        Importers add it to ids, so that identical records in one file become separate calls.
        """
        self._occurrences[key] += 1
        return self._occurrences[key] - 1

    def has_occurred(self, key: str) -> bool:
        return key in self._occurrences


def _format_problem(source: str, problem: str, line_number: int, count: int) -> str:
    location = f"{source}, line {line_number:,}" if line_number else source
    repeats = f" ({count:,} times)" if count > 1 else ""
    return replace_unprintable(f"{location}: {problem}{repeats}")


def replace_unprintable(text: str) -> str:
    """Replace control characters, as `text` quotes the file and is printed to a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
