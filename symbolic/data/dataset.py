"""Rows of inputs with their targets."""

import html
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import sympy

from symbolic.data.tables import read_table
from symbolic.formulas.names import substitute
from symbolic.formulas.numbers import exact, floats
from symbolic.formulas.printing import text

_WRITTEN_NUMBER = re.compile(r"\s*[-+]?[0-9.]+([eE][-+]?[0-9]+|/[0-9]+)?\s*")
_SHOWN_ROWS = 16
_SHOWN_COLUMNS = 12


class Dataset:
    """Inputs and targets, one row a sample. A flat list is one column.

    Takes arrays, lists and DataFrames. Entries may be numbers, fractions or SymPy expressions; the
    symbols become parameters of the loss. `table` holds inputs and targets side by side: as floats, or
    as SymPy expressions if any entry needs that.
    """

    def __init__(
        self,
        inputs: Any,
        targets: Any,
        input_names: Sequence[str] = (),
        target_names: Sequence[str] = (),
        classes: Sequence[str] = (),
    ) -> None:
        left, right = _matrix(inputs, "inputs"), _matrix(targets, "targets")
        if len(left) != len(right):
            raise ValueError(
                f"The inputs have {len(left)} rows and the targets {len(right)}; give one target row for each."
            )
        table = np.hstack([left, right])
        self.table: Any = np.frompyfunc(exact, 1, 1)(table) if table.dtype == object else table
        self.classes = tuple(classes)  # the labels, if the targets stand for some
        self.table.flags.writeable = False
        self.inputs, self.targets = np.hsplit(self.table, [left.shape[1]])
        self.input_names = _names(input_names or getattr(inputs, "columns", ()), "x", left.shape[1])
        self.target_names = _names(target_names or getattr(targets, "columns", ()), "t", right.shape[1])

    @classmethod
    def read(
        cls,
        path: str | PathLike[str],
        target: str | Sequence[str],
        inputs: Sequence[str] | None = None,
        *,
        drop: Sequence[str] = (),
        classes: bool = False,
        sheet: str | None = None,
    ) -> "Dataset":
        """A CSV, TSV, xlsx, Parquet or npz file. The inputs are the columns named, or else all but the target.

        A target of text labels becomes one 0/1 column for two classes, and one-hot columns for more. `classes`
        reads a target of numbers as labels too.
        """
        chosen, left_out = None if inputs is None else _listed(inputs), _listed(drop)
        return cls(*read_table(path, _listed(target), chosen, left_out, classes, sheet))

    def standardized(self) -> "Dataset":
        """With each input at mean 0 and standard deviation 1. A constant input becomes 0."""
        inputs = floats(self.inputs, "the inputs")
        varies = np.ptp(inputs, axis=0) > 0
        scaled = np.where(varies, (inputs - inputs.mean(axis=0)) / np.where(varies, inputs.std(axis=0), 1), 0)
        return Dataset(scaled, self.targets, self.input_names, self.target_names, self.classes)

    @cached_property
    def expressions(self) -> tuple[sympy.Expr, ...]:
        """The entries that hold symbols."""
        return tuple(x for x in self.table.flat if x.free_symbols) if self.table.dtype == object else ()

    def subs(self, values: Mapping[str, sympy.Expr]) -> "Dataset":
        if not self.expressions:
            return self
        put = np.frompyfunc(lambda entry: substitute(entry, values), 1, 1)
        return Dataset(put(self.inputs), put(self.targets), self.input_names, self.target_names)

    @cached_property
    def numeric_table(self) -> Any:
        """`table` as floats, unless it holds symbols."""
        return self.table if self.expressions else self.table.astype(np.float64, copy=False)

    @property
    def threshold(self) -> float:
        """The output that parts true from false: midway between the lowest and the highest target."""
        targets = self.targets.astype(np.float64)
        levels = targets if np.ptp(targets) else self.inputs.astype(np.float64)  # a constant gate has only its encoding
        return float(levels.min() + levels.max()) / 2

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Any) -> "Dataset":
        """One row, a slice, a list of rows or a mask. A loop over a dataset gives each sample alone."""
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        return Dataset(self.inputs[chosen], self.targets[chosen], self.input_names, self.target_names, self.classes)

    def __repr__(self) -> str:
        rows = f"{len(self)} row{'s' * (len(self) > 1)}"
        return f"Dataset({rows}: {', '.join(self.input_names)} → {', '.join(self.target_names)})"

    def _repr_html_(self) -> str | None:
        """A small dataset shows in Jupyter as its table."""
        if len(self) > _SHOWN_ROWS or self.table.shape[1] > _SHOWN_COLUMNS:
            return None
        header = "".join(f"<th>{html.escape(name)}</th>" for name in self.input_names + self.target_names)
        rows = ("".join(f"<td>{html.escape(_written(entry))}</td>" for entry in row) for row in self.table)
        return "<table>" + "".join(f"<tr>{cells}</tr>" for cells in (header, *rows)) + "</table>"


def _written(entry: Any) -> str:
    return f"{entry:g}" if isinstance(entry, float) else text(entry)


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _matrix(values: Any, what: str) -> Any:
    try:
        array = np.asarray(values.tolist() if isinstance(values, sympy.MatrixBase) else values)
    except ValueError:
        raise ValueError(f"The rows of the {what} differ in length; give each the same columns.") from None
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or not array.size:
        raise ValueError(f"The {what} have shape {array.shape}; give a table with at least one row and column.")
    if array.dtype.kind in "biuf":
        array = array.astype(np.float64)
        if not np.isfinite(array).all():
            row, column = np.argwhere(~np.isfinite(array))[0] + 1
            raise ValueError(f"Row {row}, column {column} of the {what} is missing or infinite; fill or drop it.")
        return array
    for (row, column), entry in np.ndenumerate(array):
        # Text that names something is a label far more often than a symbol.
        if entry is None or entry != entry or (isinstance(entry, str) and not _WRITTEN_NUMBER.fullmatch(entry)):
            raise ValueError(
                f"Row {row + 1}, column {column + 1} of the {what} is missing or text ({entry}); "
                "give a number or a SymPy symbol."
            )
    return array.astype(object)


def _names(given: Any, stem: str, count: int) -> tuple[str, ...]:
    return tuple(map(str, given)) or ((stem,) if count == 1 else tuple(f"{stem}{i + 1}" for i in range(count)))
