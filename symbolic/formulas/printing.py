"""Formulas as a person writes them: one line of text, or LaTeX."""

import re
from typing import Any

import sympy
from sympy.printing.str import StrPrinter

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
    return str(_Text().doprint(expression)).replace("**", "^")


def indices(symbol: sympy.Symbol) -> tuple[str, str, list[str]] | None:
    """A network's `w2_1_3` as its letter, its layer, and its row and column."""
    found = _INDEXED.fullmatch(symbol.name)
    return (found[1], found[2], found[3].split("_")[1:]) if found else None


def latex(expression: Any) -> str:
    names = {}
    for symbol in expression.atoms(sympy.Symbol) if hasattr(expression, "atoms") else ():
        if symbol.name == "dt":
            names[symbol] = r"\Delta t"
        elif parts := indices(symbol):
            names[symbol] = f"{{{sympy.latex(sympy.Symbol(parts[0]))}^{{({parts[1]})}}_{{{','.join(parts[2])}}}}}"
    return str(sympy.latex(expression, symbol_names=names))
