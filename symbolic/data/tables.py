"""Reads delimited text as people save it. What is ambiguous is refused, and no row is dropped."""

import csv
import io
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from symbolic.formulas.numbers import Floats

MAX_BYTES = 1 << 30
SEPARATORS = ",;\t|"
_HEADER_LINES = 100  # how far down the header may be

_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Table(NamedTuple):
    inputs: Floats
    targets: Floats
    input_names: list[str]
    target_names: list[str]


class _Cell(NamedTuple):
    line: int
    column: str
    text: str

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column!r}"


def read_table(path: str | PathLike[str], targets: Sequence[str], inputs: Sequence[str] | None) -> Table:
    text = _text(Path(path))
    separator, header_line = _find_header(text, targets[0])
    header, *rows = [(line, row) for line, row in _rows(text, separator) if line >= header_line]
    names = header[1]
    for line, row in rows:
        if any(row[len(names) :]):
            raise ValueError(
                f"Line {line} has {len(row)} cells and the header {len(names)}; quote cells that hold {separator!r}."
            )
        row += [""] * (len(names) - len(row))
    if not rows:
        raise ValueError(f"{path} has a header but no rows; add the data below it.")
    wanted = [_column(names, name) for name in targets]
    if inputs is None:
        given = [i for i, name in enumerate(names) if i not in wanted and (name or any(row[i] for _, row in rows))]
    else:
        given = [_column(names, name) for name in inputs]
    if not given or set(given) & set(wanted):
        raise ValueError("The inputs must be one or more columns other than the target; choose them by name.")
    if unnamed := [i for i in given if not names[i]]:
        raise ValueError(
            f"Column {unnamed[0] + 1} has no name and may be row numbers; name it, or choose the inputs by name."
        )
    cells = [_Cell(line, names[i], row[i].replace("−", "-")) for line, row in rows for i in given + wanted]
    values = _numbers(cells, separator).reshape(len(rows), -1)
    left, right = np.hsplit(values, [len(given)])
    return Table(left, right, [names[i] for i in given], [names[i] for i in wanted])


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB; use a sample of its rows.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}; check the path.") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'.") from None


def _rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The rows that are not empty, each with its line number."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise ValueError(f"Line {reader.line_num} is not CSV ({error}); check its quotes.") from None
    return [(line, row) for line, row in rows if any(row)]


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def _find_header(text: str, target: str) -> tuple[str, int]:
    """The separator and the line of the widest early row that names the target."""
    top = "\n".join(text.split("\n", _HEADER_LINES)[:_HEADER_LINES])
    rows = [(sum(map(bool, row)), s, line, row) for s in SEPARATORS for line, row in _rows(top, s)]
    if not rows:
        raise ValueError("The file is empty; give a table with a header and rows.")
    naming = [found for found in rows if _key(target) in map(_key, found[3])]
    _, separator, line, row = max(naming or rows, key=lambda found: (found[0], -found[2]))
    _column(row, target)
    return separator, line


def _column(names: list[str], wanted: str) -> int:
    matches = [i for i, name in enumerate(names) if name == wanted] or [
        i for i, name in enumerate(names) if _key(name) == _key(wanted)
    ]
    if len(matches) > 1:
        raise ValueError(f"Several columns are named {wanted!r}; rename all but one.")
    if not matches:
        listed = ", ".join(repr(name[:40]) for name in names[:30])
        raise ValueError(f"No column is named {wanted!r}; choose from the header, which reads {listed}.")
    return matches[0]


def _numbers(cells: list[_Cell], separator: str) -> Floats:
    for cell in cells:
        if not cell.text:
            raise ValueError(f"The cell at {cell} is empty; fill it in or delete the row.")
        if not _NUMBER.fullmatch(cell.text):
            raise ValueError(
                f"The cell at {cell} holds {cell.text[:40]!r}, not a number; "
                "correct it, or choose the input columns by name."
            )
    commas, points = ([cell for cell in cells if mark in cell.text] for mark in ",.")
    if commas and points:
        raise ValueError(
            f"The cell at {commas[0]} holds {commas[0].text} and the one at {points[0]} holds {points[0].text}; "
            "use one decimal mark and no thousands separator."
        )
    # Where semicolons separate the cells, a point may group thousands just as a comma may elsewhere.
    doubtful = commas or (points if separator == ";" else [])
    if doubtful and all(_MAY_BE_THOUSANDS.fullmatch(cell.text) for cell in doubtful):
        raise ValueError(
            f"The cell at {doubtful[0]} holds {doubtful[0].text}, which may be a decimal or thousands; "
            "save the file with commas between cells, decimal points and no thousands separator."
        )
    values = np.array([float(cell.text.replace(",", ".")) for cell in cells])
    if not np.isfinite(values).all():
        raise ValueError(f"The number at {cells[int(np.argmax(np.isinf(values)))]} is too large; rescale it.")
    return values
