"""Detection of the separator of delimited text."""

import re
import statistics
from collections.abc import Sequence

from valuecast.tables.io.cells import MISSING_NUMBERS
from valuecast.tables.io.units import parse_unit

SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def detect_separator(head: Sequence[str]) -> str:
    """From a file's first lines."""
    lines = [line.strip("\r\n") for line in head if not line.isspace()] or [""]
    if declared := re.match(r'"?sep=([,;\t|])', lines[0], re.I):
        return declared[1]
    if "," not in lines[0] and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:]):
        return ";"  # One column, perhaps with decimal commas.
    if not re.search(r"[,;|\s]", lines[0]) and all(map(_is_quantity, lines[1:])):
        return "," if any('"' in line for line in lines) else ";"  # One column, such as 1,5 kg.
    rows = [line for line in lines[len(lines) // 2 :][-40:] if line[:1] != "#"] or lines[-40:]
    candidates = [separator for separator in "\t;|," if _has_constant_count(separator, rows, lines)]
    if len(candidates) == 1 and _has_header(candidates[0], rows, lines):
        return candidates[0]
    word_count, *other_counts = {len(row.split()) for row in rows}
    if word_count > 1 and not (candidates or other_counts or re.search('[,;|":]', "".join(rows))):
        return " "

    import clevercsv  # The import takes 0.1 s, and most logs do not need it.

    sample = "\n".join(rows if len(lines) > 10 else lines)[:50_000].replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=list(SEPARATOR_NAMES))
    detected = dialect and dialect.delimiter
    if candidates and detected in (None, "", " "):  # Spaces in dates can outnumber the separator.
        return candidates[0]
    has_one_word = statistics.mode(len(line.split()) for line in reversed(lines)) == 1
    return "," if not detected or (detected == " " and has_one_word) else detected


def _is_quantity(line: str) -> bool:
    return bool(parse_unit(cell := line.strip('"')) or cell.lower() in MISSING_NUMBERS)


def _has_constant_count(separator: str, rows: Sequence[str], lines: Sequence[str]) -> bool:
    """Whether most `rows` have it equally often, and not only as a decimal comma."""
    counts = [row.count(separator) for row in rows]
    count = sorted(counts)[len(counts) // 2]
    span = len(counts) - counts.index(count) - counts[::-1].index(count)  # Without any footer.
    if not count or counts.count(count) < max(0.9 * span, 0.6 * len(counts)):
        return False
    full_lines = (line for line in lines if line.count(separator) == count)
    return any(re.search(rf"\D[{separator}]|[{separator}]\D", line) for line in full_lines)


def _has_header(separator: str, rows: Sequence[str], lines: Sequence[str]) -> bool:
    """Whether the separator also splits a header, as a character inside labels would not."""
    count = rows[len(rows) // 2].count(separator)
    headers = (line for line in lines if not re.search(r"(^|[\s,;|])[-+]?\d", line))
    return lines[0].count(separator) == count or any(h.count(separator) == count for h in headers)
