"""Table files as named columns: delimited text, xlsx, Parquet and npz."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

MAX_BYTES = 1 << 30
SEPARATORS = ",;\t|"
_HEADER_ROWS = 100  # how far down the header may be

Row = tuple[int, list[Any]]  # its number in the file, and its cells


class Sheet(NamedTuple):
    """A column holds text, numbers or both. `numbers` are the rows' own, as the user would count them."""

    names: list[str]
    columns: list[Any]
    numbers: Sequence[int]
    unit: str = "row"
    separator: str = ""


def key(name: Any) -> str:
    """Names match whatever their case and spacing."""
    return re.sub(r"[\s_]+", " ", str(name)).strip().casefold()


def read_sheet(path: Path, target: str, sheet: str | None) -> Sheet:
    """`target` helps to find the header."""
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB; use a sample of its rows.")
        if suffix in (".xlsx", ".xlsm"):
            return _workbook(path, target, sheet)
        if suffix in (".xls", ".ods", ".numbers"):
            raise ValueError(f"{path} is a kind of spreadsheet that is not read; save it as xlsx or CSV.")
        return (
            _parquet(path)
            if suffix in (".parquet", ".pq")
            else _arrays(path)
            if suffix == ".npz"
            else _text(path, target)
        )
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror or error}; check the path.") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'.") from None


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    return ((number, row) for number, row in rows if row.count("") < len(row))


def _header_rank(row: Row, target: str) -> tuple[bool, int, int]:
    """The header is the first of the widest early rows that name the target."""
    return key(target) in map(key, row[1]), len(row[1]) - row[1].count(""), -row[0]


def _below_header(rows: Iterable[Row], header: Row, unit: str, separator: str = "") -> Sheet:
    names, body = [str(name) for name in header[1]], [row for row in rows if row[0] > header[0]]
    for number, row in body:
        if any(cell != "" for cell in row[len(names) :]):
            raise ValueError(
                f"Line {number} has {len(row)} cells and the header {len(names)}; quote cells that hold {separator!r}."
            )
        row += [""] * (len(names) - len(row))
    columns = [[row[index] for _, row in body] for index in range(len(names))]
    return Sheet(names, columns, [number for number, _ in body], unit, separator)


def _lines(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        yield from _filled((reader.line_num, list(map(str.strip, row))) for row in reader)
    except csv.Error as error:
        raise ValueError(f"Line {reader.line_num} is not CSV ({error}); check its quotes.") from None


def _text(path: Path, target: str) -> Sheet:
    text = path.read_text(encoding="utf-8-sig")
    top = "".join(itertools.islice(io.StringIO(text), _HEADER_ROWS))
    candidates = [(separator, row) for separator in SEPARATORS for row in _lines(top, separator)]
    if not candidates:
        raise ValueError("The file is empty; give a table with a header and rows.")
    separator, header = max(candidates, key=lambda candidate: _header_rank(candidate[1], target))
    if not _header_rank(header, target)[0]:
        return _below_header([], header, "line")
    return _below_header(_lines(text, separator), header, "line", separator)


def _workbook(path: Path, target: str, wanted: str | None) -> Sheet:
    import openpyxl

    def cell(value: Any) -> Any:
        return "" if value is None else value if isinstance(value, int | float) else str(value).strip()

    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), data_only=True)
    except (zipfile.BadZipFile, KeyError):
        raise ValueError(f"{path} is not an xlsx workbook; save it again as one, or as CSV.") from None
    found = {}
    for sheet in book.worksheets:
        rows = list(_filled(enumerate(([*map(cell, row)] for row in sheet.iter_rows(values_only=True)), 1)))
        if rows and (wanted is None or key(wanted) == key(sheet.title)):
            found[sheet.title] = rows, max(rows[:_HEADER_ROWS], key=lambda row: _header_rank(row, target))
    naming = [title for title, (_, header) in found.items() if _header_rank(header, target)[0]]
    if len(naming) > 1 or not found:
        titles = ", ".join(map(repr, naming or book.sheetnames))
        raise ValueError(f"Cannot tell which sheet to read; choose one of {titles} with sheet=.")
    return _below_header(*found[(naming or list(found))[0]], "row")


def _parquet(path: Path) -> Sheet:
    import pyarrow
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(path).read()
    except pyarrow.ArrowInvalid:
        raise ValueError(f"{path} is not a Parquet file; save it again as one, or as CSV.") from None
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    kept = [(name, column) for name, column in zip(table.column_names, table.columns, strict=True) if name not in index]
    return _from_arrays([(name, column.to_numpy()) for name, column in kept])


def _arrays(path: Path) -> Sheet:
    """Each array is a column; a matrix X gives the columns X_1, X_2, ..."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            named = dict(arrays)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise ValueError(f"{path} is not an npz file of plain arrays; save numbers or text with numpy.savez.") from None
    if len({array.shape[:1] for array in named.values()}) != 1 or any(not array.ndim for array in named.values()):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in named.items())
        raise ValueError(f"The arrays in {path} do not have the same rows ({shapes}); save only the table's columns.")
    columns = []
    for name, array in named.items():
        parts = array.reshape(len(array), array[:1].size).T
        columns += [(name if len(parts) == 1 else f"{name}_{index}", part) for index, part in enumerate(parts, 1)]
    return _from_arrays(columns)


def _from_arrays(named: Sequence[tuple[str, Any]]) -> Sheet:
    columns = [
        x if x.dtype.kind in "biuf" else ["" if cell is None else str(cell).strip() for cell in x] for _, x in named
    ]
    return Sheet([name for name, _ in named], columns, range(1, 1 + (len(columns[0]) if columns else 0)))
