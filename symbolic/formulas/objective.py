"""A loss that is one formula."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy

from symbolic.formulas.names import alphabetical, name_of, substitute, symbols_by_name
from symbolic.formulas.numbers import exact
from symbolic.formulas.printing import text
from symbolic.formulas.stable import stabilise
from symbolic.readings.ops import Batch, Ops, Value


@dataclass(frozen=True, eq=False)
class FormulaObjective:
    """SymPy differentiates the whole formula once; each reading then evaluates those slopes."""

    expression: sympy.Expr
    weights: tuple[sympy.Symbol, ...]
    rows = 1

    @classmethod
    def of(cls, formula: Any, weights: Any) -> "FormulaObjective":
        expression = exact(formula)
        if isinstance(weights, str | sympy.Symbol):
            weights = weights.replace(",", " ").split() if isinstance(weights, str) else [weights]
        known = symbols_by_name([expression], [w for w in weights or () if isinstance(w, sympy.Symbol)])
        names = [name_of(w) for w in (alphabetical(known.values()) if weights is None else weights)]
        if not names:
            raise ValueError("The loss has no weights to train; use at least one symbol as a weight.")
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"The weight {repeated[0]} is listed twice; list it once.")
        symbols = tuple(known.get(name, sympy.Symbol(name, real=True)) for name in names)
        return cls(substitute(expression, known), symbols)

    @property
    def size(self) -> int:
        return len(self.weights)

    @cached_property
    def formulas(self) -> list[sympy.Expr]:
        return [stabilise(self.expression)]

    @cached_property
    def _slopes(self) -> list[sympy.Expr]:
        terms = sympy.Add.make_args(self.formulas[0])
        symbols = [term.free_symbols for term in terms]
        return [
            sympy.Add(*(sympy.diff(term, w) for term, used in zip(terms, symbols, strict=True) if w in used))
            for w in self.weights
        ]

    @property
    def symbols(self) -> list[sympy.Expr]:
        return list(self.expression.free_symbols - set(self.weights))

    def subs(self, values: Mapping[str, sympy.Expr]) -> "FormulaObjective":
        return self.of(substitute(self.expression, values), self.weights)

    def value(self, ops: Ops, w: Value, batch: Batch | None = None) -> Value:
        return self._read(ops, self.formulas, w)[0]

    def gradient(self, ops: Ops, w: Value, batch: Batch | None = None) -> Value:
        return ops.stack(self._read(ops, self._slopes, w))

    def _read(self, ops: Ops, formulas: list[sympy.Expr], w: Value) -> list[Value]:
        entries = ops.unstack(w)
        results = ops.evaluate(formulas, dict(zip(self.weights, entries, strict=True)))
        # A constant still has one value for each point.
        return [result + 0 * entries[0] for result in results] if len(w.shape) > 1 else results

    def __str__(self) -> str:
        return f"U = {text(self.expression)}"
