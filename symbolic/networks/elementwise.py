"""A formula applied to each entry of an array: what activations, costs and penalties are made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import sympy

from symbolic.formulas.functions import plain
from symbolic.formulas.names import name_of, substitute
from symbolic.formulas.numbers import exact
from symbolic.formulas.stable import stabilise
from symbolic.readings.ops import Ops, Value

# Dummies, so that no parameter can be mistaken for them.
# Their indices are fixed, so that a loss means the same in another process.
X = sympy.Dummy("r", dummy_index=1, real=True)
TARGET = sympy.Dummy("t", dummy_index=2, real=True)


@dataclass(frozen=True)
class Elementwise:
    """`formula` is stabilised, and in terms of `X` and, for a cost, `TARGET`."""

    name: str
    formula: sympy.Expr

    @cached_property
    def slope(self) -> sympy.Expr:
        return sympy.diff(self.formula, X)

    @property
    def parameters(self) -> set[sympy.Symbol]:
        return set(self.formula.free_symbols) - {X, TARGET}

    def _replacements(self, values: Mapping[str, sympy.Expr]) -> dict[sympy.Symbol, sympy.Expr]:
        return {symbol: substitute(symbol, values) for symbol in self.parameters}

    def subs(self, values: Mapping[str, sympy.Expr]) -> Self:
        return replace(self, formula=self.formula.xreplace(self._replacements(values)))

    def read(self, ops: Ops, formulas: Sequence[sympy.Expr], x: Value, target: Value = None) -> list[Value]:
        results = ops.evaluate(formulas, {X: x, TARGET: target})
        return [r if formula.has(X) else r + 0 * x for formula, r in zip(formulas, results, strict=True)]

    def __call__(self, x: Any, target: Any = 0) -> sympy.Expr:
        """The formula at a SymPy value."""
        return plain(self.formula).xreplace({X: exact(x), TARGET: exact(target)})

    def __repr__(self) -> str:
        return self.name


def keyword(text: str) -> str:
    return text.strip().lower().replace("-", "_").replace(" ", "_")


def as_formula(given: Any, variables: Sequence[sympy.Dummy], spellings: Sequence[str], what: str) -> sympy.Expr:
    """A user's function, text or SymPy expression in terms of `variables`.

    An expression names its variables by one of the `spellings`, unless it has just one symbol.
    """
    if callable(given) and not isinstance(given, sympy.Symbol):
        return stabilise(exact(given(*variables)))
    expression = exact(given)
    names = {name_of(symbol) for symbol in expression.free_symbols}
    options = [spelling.split() for spelling in spellings if set(spelling.split()) <= names]
    if len(names) == len(variables) == 1:
        options = [list(names)]
    if len(options) != 1:
        wanted = " and ".join(spellings[0].split())
        raise ValueError(f"Cannot tell what the {what} {given} is a function of; write it in terms of {wanted}.")
    return stabilise(substitute(expression, dict(zip(options[0], variables, strict=True))))
