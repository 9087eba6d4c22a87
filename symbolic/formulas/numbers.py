"""Numbers as users give them, turned into exact SymPy values or into float arrays."""

import math
import numbers
from decimal import Decimal
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray

from symbolic.formulas.reader import read_formula

Floats = NDArray[np.float64]


def exact(value: Any) -> sympy.Expr:
    """A number, text or SymPy expression as an exact expression. A float means its decimal: 0.9 is 9/10."""
    if isinstance(value, str):
        return read_formula(value)
    if isinstance(value, sympy.Expr):
        return value.xreplace({number: exact(float(number)) for number in value.atoms(sympy.Float)})
    if isinstance(value, numbers.Integral | np.bool_):
        return sympy.Integer(int(value))
    if isinstance(value, numbers.Rational):
        return sympy.Rational(value.numerator, value.denominator)
    if isinstance(value, numbers.Real | Decimal) and math.isfinite(value):
        return sympy.Rational(*Decimal(str(value)).as_integer_ratio())
    raise ValueError(f"Cannot use {value!r} here; give a finite real number, a formula or a SymPy expression.")


def floats(values: Any, what: str) -> Floats:
    """An array of finite float64 numbers. `what` names it in the error."""
    try:
        if np.iscomplexobj(values):
            raise TypeError
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"Cannot read {what} as real numbers; give a number or an array of them.") from None
    if not np.isfinite(array).all():
        raise ValueError(f"Found NaN or infinity in {what}; give finite numbers.")
    return array


def whole(value: Any, what: str, least: int = 1) -> int:
    """A count such as 1000 or 1e3, which must be at least `least`."""
    count: Any = value
    if not isinstance(value, numbers.Real) or not math.isfinite(value) or value % 1 or value < least:
        raise ValueError(f"{what} must be a whole number of at least {least}, not {value!r}.")
    return int(count)
