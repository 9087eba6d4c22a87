"""From a file's columns to inputs and targets. What is ambiguous is refused, and no row is dropped or retyped."""

import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from symbolic.data.formats import Sheet, key, read_sheet
from symbolic.formulas.numbers import Floats

MAX_CLASSES = 1_000

_NUMBER = re.compile(r"[-+−]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_NOT_PLAIN = re.compile(r"[^-+0-9.eE]")
_MAY_BE_THOUSANDS = re.compile(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_MEASURE = re.compile(r"[-+−<>~$€£]?\s*[0-9][0-9.,\s']*\s*[%$€£]?")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}


class Table(NamedTuple):
    inputs: Floats
    targets: Floats
    input_names: list[str]
    target_names: list[str]
    classes: list[str]


def read_table(
    path: str | PathLike[str],
    targets: Sequence[str],
    inputs: Sequence[str] | None,
    drop: Sequence[str],
    classes: bool,
    sheet_name: str | None,
) -> Table:
    sheet = read_sheet(Path(path), targets[0], sheet_name)
    wanted, dropped = _places(sheet, targets), _places(sheet, drop)
    if not sheet.numbers:
        raise ValueError(f"{path} has a header but no rows; add the data below it.")
    others = [i for i, name in enumerate(sheet.names) if i not in wanted and (name or set(sheet.columns[i]) != {""})]
    given = [i for i in (others if inputs is None else _places(sheet, inputs)) if i not in dropped]
    if not given or set(given) & set(wanted):
        raise ValueError("The inputs must be one or more columns other than the target; choose them by name.")
    if unnamed := [i for i in given if not sheet.names[i]]:
        raise ValueError(
            f"Column {unnamed[0] + 1} has no name and may be row numbers; name it, or choose the inputs by name."
        )
    labelled = len(wanted) == 1 and (classes or _is_labels(sheet.columns[wanted[0]]))
    values = _numbers(sheet, given + wanted * (not labelled))
    input_names, target_names = ([sheet.names[i] for i in part] for part in (given, wanted))
    if not labelled:
        return Table(values[:, : len(given)], values[:, len(given) :], input_names, target_names, [])
    names, codes = _classes(sheet, wanted[0])
    shown = [1] if len(names) == 2 else range(len(names))  # two classes need only one output
    return Table(
        values,
        1.0 * (codes[:, None] == np.array(shown)),
        input_names,
        [f"{target_names[0]}={names[i]}" for i in shown],
        names,
    )


def _places(sheet: Sheet, names: Sequence[str]) -> list[int]:
    places = []
    for wanted in names:
        matches = [i for i, name in enumerate(sheet.names) if name == wanted]
        matches = matches or [i for i, name in enumerate(sheet.names) if key(name) == key(wanted)]
        if len(matches) > 1:
            raise ValueError(f"Several columns are named {wanted!r}; rename all but one.")
        if not sheet.separator:  # a matrix in an npz file goes by its own name
            matches = matches or [
                i for i, name in enumerate(sheet.names) if re.fullmatch(re.escape(wanted) + r"_\d+", name)
            ]
        if not matches:
            listed = ", ".join(repr(name[:40]) for name in sheet.names[:30])
            raise ValueError(f"No column is named {wanted!r}; choose from the header, which reads {listed}.")
        places += matches
    return places


def _cell(sheet: Sheet, column: int, row: int) -> str:
    return f"{sheet.unit} {sheet.numbers[row]}, column {sheet.names[column]!r}"


def _refuse(sheet: Sheet, column: int, row: int, expected: str) -> NoReturn:
    text = str(sheet.columns[column][row])
    if not text or (text == "nan" and not sheet.separator):
        raise ValueError(f"The cell at {_cell(sheet, column, row)} is empty; fill it in or delete the row.")
    raise ValueError(
        f"The cell at {_cell(sheet, column, row)} holds {text[:40]!r}, not {expected}; "
        "correct it, or leave the column out with drop=."
    )


def _is_labels(column: Any) -> bool:
    """Text throughout. One number among it, or amounts such as `5%`, suggest a damaged column of numbers."""
    return all(
        isinstance(cell, str) and not (_NUMBER.fullmatch(cell) or _MEASURE.fullmatch(cell)) for cell in set(column)
    )


def _classes(sheet: Sheet, column: int) -> tuple[list[str], Any]:
    cells = [f"{cell:.15g}" if isinstance(cell, float | np.floating) else str(cell) for cell in sheet.columns[column]]
    distinct = list(dict.fromkeys(cells))
    if missing := [label for label in distinct if key(label) in _MISSING]:
        _refuse(sheet, column, cells.index(missing[0]), "a class")
    numeric = all(map(_NUMBER.fullmatch, distinct))
    order: Any = (lambda label: float(label.replace(",", ".").replace("−", "-"))) if numeric else key
    names = sorted(distinct, key=order)
    for first, second in itertools.pairwise(names):
        if order(first) == order(second):
            raise ValueError(
                f"The cell at {_cell(sheet, column, cells.index(second))} holds {second!r} and another {first!r}, "
                "which may be one class; spell them alike."
            )
    if not 2 <= len(names) <= MAX_CLASSES:
        raise ValueError(
            f"The target has {len(names):,} distinct label(s); choose a column with 2 to {MAX_CLASSES:,} classes."
        )
    codes = {name: code for code, name in enumerate(names)}
    return names, np.array([codes[cell] for cell in cells])


def _numbers(sheet: Sheet, columns: Sequence[int]) -> Floats:
    table = np.empty((len(sheet.numbers), len(columns)))
    marked: dict[str, list[tuple[int, int]]] = {",": [], ".": []}  # for each mark, a telling cell of each column
    for place, index in enumerate(columns):
        cells = sheet.columns[index]
        table[:, place] = values = _column(sheet, index)
        if not np.isfinite(values).all():
            _refuse(sheet, index, int(np.argmin(np.isfinite(values))), "a finite number")
        for mark, found in marked.items() if not isinstance(cells, np.ndarray) else ():
            rows = [row for row, cell in enumerate(cells) if isinstance(cell, str) and mark in cell]
            found += (
                [(index, next((row for row in rows if not _MAY_BE_THOUSANDS.fullmatch(cells[row])), rows[0]))]
                if rows
                else []
            )
    commas, points = ([(_cell(sheet, *at), sheet.columns[at[0]][at[1]]) for at in marked[mark]] for mark in ",.")
    if commas and points:
        raise ValueError(
            f"The cell at {commas[0][0]} holds {commas[0][1]} and the one at {points[0][0]} holds {points[0][1]}; "
            "use one decimal mark and no thousands separator."
        )
    # Where semicolons separate the cells, a point may group thousands just as a comma may elsewhere.
    doubtful = commas or (points if sheet.separator == ";" else [])
    if doubtful and all(_MAY_BE_THOUSANDS.fullmatch(text) for _, text in doubtful):
        raise ValueError(
            f"The cell at {doubtful[0][0]} holds {doubtful[0][1]}, which may be a decimal or thousands; "
            "save the file with commas between cells, decimal points and no thousands separator."
        )
    return table


def _column(sheet: Sheet, index: int) -> Floats:
    cells = sheet.columns[index]
    if isinstance(cells, np.ndarray):
        return cells.astype(np.float64)
    with suppress(ValueError, TypeError):  # plain text throughout is read at once
        if not _NOT_PLAIN.search("".join(cells)):
            return np.array(cells, dtype=np.float64)
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and not _NUMBER.fullmatch(cell):
            _refuse(sheet, index, row, "a number")
    return np.array(
        [float(cell.replace(",", ".").replace("−", "-")) if isinstance(cell, str) else cell for cell in cells],
        dtype=np.float64,
    )
