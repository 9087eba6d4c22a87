"""Formulas as a person writes them: one line of text, or LaTeX."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sympy
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

_UNIT_FACTOR = re.compile(r"(?:^|(?<=[ (]))1\*")  # a float that rounds to 1
_INDEXED = re.compile(r"([A-Za-z]+)(\d+)((?:_\d+)+)")


class _Text(StrPrinter):  # type: ignore[misc]
    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        return "Δt" if symbol.name == "dt" else str(symbol.name)

    _print_Dummy = _print_Symbol

    def _print_Float(self, number: sympy.Float) -> str:
        return f"{float(number):.6g}"

    def _print_Equality(self, equation: sympy.Eq) -> str:
        return f"{self._print(equation.lhs)} = {self._print(equation.rhs)}"

    def _print_Unequality(self, relation: sympy.Ne) -> str:
        return f"{self._print(relation.lhs)} ≠ {self._print(relation.rhs)}"

    def _print_And(self, condition: sympy.And) -> str:
        return " and ".join(
            f"({self._print(x)})" if x.func is sympy.Or else self._print(x) for x in sympy.ordered(condition.args)
        )

    def _print_Or(self, condition: sympy.Or) -> str:
        return " or ".join(map(self._print, sympy.ordered(condition.args)))

    def _print_Infinity(self, _: Any) -> str:
        return "∞"

    def _print_NegativeInfinity(self, _: Any) -> str:
        return "-∞"

    def _print_Derivative(self, derivative: sympy.Derivative) -> str:
        return f"d{self._print(derivative.expr)}/d{derivative.variables[0].name}"


def text(expression: Any) -> str:
    written = str(_Text().doprint(expression)).replace("**", "^")
    return _UNIT_FACTOR.sub("", written)


def indices(symbol: sympy.Symbol) -> tuple[str, str, list[str]] | None:
    """A network's `w2_1_3` as its letter, its layer, and its row and column."""
    found = _INDEXED.fullmatch(symbol.name)
    return (found[1], found[2], found[3].split("_")[1:]) if found else None


class _Latex(LatexPrinter):  # type: ignore[misc]
    def _print_Symbol(self, symbol: sympy.Symbol, style: str = "plain") -> str:
        if symbol.name == "dt":
            return r"\Delta t"
        if (stem := symbol.name.removesuffix("_next")) not in ("", symbol.name):
            return rf"{{{self._print(sympy.Symbol(stem))}}}_{{\,\mathrm{{next}}}}"
        if parts := indices(symbol):
            return f"{{{self._print(sympy.Symbol(parts[0]))}^{{({parts[1]})}}_{{{','.join(parts[2])}}}}}"
        return str(super()._print_Symbol(symbol, style))

    def _print_Float(self, number: sympy.Float) -> str:
        return str(super()._print_Float(sympy.Float(str(number), 6)))  # by its digits, which may be fewer

    _print_float = _print_Float

    def _print_Derivative(self, derivative: sympy.Derivative) -> str:
        # SymPy takes the rate of a column of weights for a partial derivative.
        is_rate = isinstance(derivative.variables[0], sympy.Dummy)
        written = str(super()._print_Derivative(derivative))
        return written.replace(r"\partial", "d") if is_rate else written

    def _print_ndarray(self, array: Any) -> str:
        return str(self._print(sympy.Matrix(array) if array.ndim == 2 else tuple(array)))


def latex(expression: Any) -> str:
    return str(_Latex().doprint(expression))


def aligned(lines: Iterable[str]) -> str:
    """Lines of LaTeX, lined up at their `&`."""
    return "\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}"


def aligned_equation(equation: sympy.Eq) -> str:
    return f"{latex(equation.lhs)} &= {latex(equation.rhs)}"


class Typeset:
    """Shows in Jupyter as its `latex`."""

    @property
    def latex(self) -> str:
        raise NotImplementedError

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"  # some viewers look for mathematics only between dollars


@dataclass(frozen=True)
class Formulas(Typeset):
    """Values, one a line, each with its name or with none."""

    lines: tuple[tuple[str, Any], ...]

    @property
    def latex(self) -> str:
        return aligned(_line(name, value) for name, value in self.lines)

    def __repr__(self) -> str:
        return "\n".join(
            f"{name}{': ' if _is_statement(value) else ' = '}" * bool(name) + text(value) for name, value in self.lines
        )


def _is_statement(value: Any) -> bool:
    return isinstance(value, sympy.Rel | sympy.And | sympy.Or)


def _line(name: str, value: Any) -> str:
    if name:
        sign = ":" if _is_statement(value) else "="
        return (name if len(name) == 1 else rf"\text{{{name}}}") + f" &{sign} {latex(value)}"
    return aligned_equation(value) if isinstance(value, sympy.Eq) else f"& {latex(value)}"


def typeset(*values: Any, **named: Any) -> Formulas:
    """Formulas for Jupyter in the derivation's notation, with Δt and indexed weights: `typeset(U=loss.expr)`."""
    lines = [("", value) for value in values] + [(name.replace("_", " "), value) for name, value in named.items()]
    return Formulas(tuple(lines))
