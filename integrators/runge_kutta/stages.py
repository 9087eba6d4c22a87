"""The one routine that steps any tableau."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sympy

from integrators.contract import Field, Method, Ops, Step, Value
from integrators.runge_kutta.tableau import Tableau


class Stages(NamedTuple):
    w: Value
    rates: list[Value]
    ok: Value


def combine(ops: Ops, dt: Value, weights: Sequence[sympy.Expr], rates: Sequence[Value]) -> Value:
    """Δt·Σ weight·rate."""
    terms = [(dt * ops.const(weight)) * rate for weight, rate in zip(weights, rates, strict=True) if weight != 0]
    return sum(terms[1:], terms[0]) if terms else 0


def run_stages(field: Field, tableau: Tableau, w: Value, dt: Value, first_rate: Value = None) -> Stages:
    """`first_rate` is rate(w), where it is already known."""
    ops, ok = field.ops, True
    rates: list[Value] = []
    for i, row in enumerate(tableau.a):
        z = base = w + combine(ops, dt, row[:i], rates)
        if row[i] == 0:
            rates.append(field.rate(z) if i or first_rate is None else first_rate)
        else:
            h = dt * ops.const(row[i])
            z, found = field.implicit(base, h)
            ok = found & ok
            rates.append((z - base) / h)  # rate(z) itself would magnify z's rounding on a stiff loss
    return Stages(z if tableau.a[-1] == tableau.b else w + combine(ops, dt, tableau.b, rates), rates, ok)


class TableauMethod(Method):
    """A fixed-step method that is nothing but its `tableau`."""

    tableau: Tableau

    @property
    def order(self) -> int:
        return self.tableau.order

    def step(self, field: Field, w: Value, state: Any, dt: Value) -> Step:
        stages = run_stages(field, self.tableau, w, dt)
        return Step(stages.w, state, dt, stages.ok)


@dataclass(frozen=True)
class RungeKutta(TableauMethod):
    """A method from your own tableau: `RungeKutta(Tableau([[], ["2/3"]], ["1/4", "3/4"]), "Ralston")`."""

    tableau: Tableau = field(repr=False)
    name: str = field(default="", repr=False)
