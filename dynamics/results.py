"""What all results share: how they are known, and how they print."""

import html
import textwrap
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

import numpy as np
import sympy

from symbolic.formulas.printing import text

dt = sympy.Symbol("dt", positive=True)

Settings = dict[str, Any]  # what a result was computed with, as plain data

_LONGEST_FORMULA = 40


class Word(StrEnum):
    def __repr__(self) -> str:
        return repr(self.value)


class Evidence(Word):
    """How a result is known: `exact`, `certified` or `numerical`."""

    EXACT = "exact"  # a closed form
    CERTIFIED = "certified"  # proved by interval arithmetic or root isolation
    NUMERICAL = "numerical"


class Result:
    """A record whose `str` is also how it shows in a terminal and in Jupyter."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def show(value: Any, digits: int = 6) -> str:
    """A number or formula for a reader: exact where that is short, else as a decimal."""
    if isinstance(value, tuple | list | np.ndarray):
        entries = value if len(value) <= 12 else [*value[:5], "…", *value[-3:]]
        return f"({', '.join(show(entry, digits) for entry in entries)})"
    if isinstance(value, float):
        return f"{value + 0.0:.{digits}g}".replace("inf", "∞")
    if not isinstance(value, sympy.Basic):
        return str(value)
    if (
        value.is_number
        and value.is_finite
        and (value.has(sympy.CRootOf) or len(text(value)) > (9 if value.is_Rational else _LONGEST_FORMULA))
    ):
        return text(value.evalf())
    return text(value.xreplace({root: root.evalf() for root in value.atoms(sympy.CRootOf)}))


def show_with_decimal(value: Any) -> str:
    """As `show`, with the decimal value of an irrational formula beside it."""
    shown = show(value)
    if isinstance(value, sympy.Expr) and value.is_number and value.is_finite and not value.is_Integer:
        decimal = show(float(value))
        return shown if decimal == shown else f"{shown} {'=' if float(decimal) == float(value) else '≈'} {decimal}"
    return shown


def show_set(values: sympy.Set, name: str = "Δt") -> str:
    """A union of intervals as inequalities."""
    if isinstance(values, sympy.Union):
        parts = sorted(values.args, key=lambda part: not (isinstance(part, sympy.Interval) and part.start == 0))
        visible = (p for p in parts if not isinstance(p, sympy.Interval) or show(p.start) != show(p.end))
        return " or ".join(show_set(part, name) for part in visible)
    if isinstance(values, sympy.ConditionSet) and isinstance(values.base_set, sympy.Interval | sympy.Union):
        return f"{show_set(values.base_set, name)}, if {text(values.condition)}"
    if not isinstance(values, sympy.Interval):
        return f"no {name}" if values is sympy.EmptySet else f"{name} in {text(values)}"
    if values.end is sympy.oo:
        return (
            f"every {name}"
            if values.start == -sympy.oo
            else f"{'every ' * (values.start == 0)}{name} > {show_with_decimal(values.start)}"
        )
    lower = "" if values.start == -sympy.oo else f"{show(values.start)} < "
    return f"{lower}{name} < {show_with_decimal(values.end)}"


def paragraph(words: str) -> str:
    return textwrap.fill(words, 100, break_long_words=False, break_on_hyphens=False)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["─" * width for width in [*widths[:-1], min(widths[-1], 40)]], *rows]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
