"""The flow that a method really follows, by backward error analysis of its own step.

The step is expanded in Δt on a generic scalar equation. Up to Δt³ each term of that series stands for one
elementary differential, so its coefficients carry over to any loss.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from dynamics.results import Result, Settings, dt, show
from dynamics.runs.flow import flow_ends
from dynamics.runs.many import sweep
from dynamics.training import Training
from integrators.contract import label
from symbolic import Loss
from symbolic.formulas.names import by_name, substitute, values_for
from symbolic.formulas.numbers import Floats, exact
from symbolic.loss import Params, weight_array
from symbolic.readings.expressions import ExpressionOps, exactly
from symbolic.readings.ops import Value
from symbolic.readings.trees import scalars, vector

_F, _SLOPE, _BEND = sympy.symbols("f:3", cls=sympy.Dummy)
_STEP_COUNTS = 2 ** np.arange(5, 11)
_SHORT = 400


class _SeriesField:
    """dw/dt = f + f′·w + f″·w²/2, with powers of Δt above the third dropped."""

    is_full_batch = True

    def __init__(self, ops: ExpressionOps) -> None:
        self.ops = ops

    def rate(self, w: Value) -> Value:
        x = exactly(w[0])
        series = sympy.expand(_F + _SLOPE * x + _BEND * x**2 / 2)
        return vector([sum(series.coeff(dt, k) * dt**k for k in range(3))])

    def implicit(self, base: Value, h: Value) -> tuple[Value, Value]:
        z = base
        for _ in range(3):  # each pass settles one more power
            z = base + h * self.rate(z)
        return z, True


@dataclass(frozen=True, repr=False, eq=False)
class ModifiedFlow(Result):
    """Formulas in the weights and `dt`. `loss` is None where the flow is no gradient.

    With a start, `errors` holds for each of `step_sizes` the run's distance from the plain and the modified flow.
    """

    method: str
    order: int
    flow: sympy.ImmutableMatrix
    loss: sympy.Expr | None
    terms: str
    step_sizes: Floats
    errors: Floats
    settings: Settings

    def __str__(self) -> str:
        lines = [f"{self.method} follows {self.terms}, with an error of order Δt^{self.order + 1}."]
        formulas = [f"  U = {show(self.loss)}"] if self.loss is not None else [f"  {show(rate)}" for rate in self.flow]
        return "\n".join(lines + formulas * (sum(map(len, formulas)) <= _SHORT))


def _coefficients(training: Training, params: Any) -> tuple[sympy.Expr, ...]:
    """Of Δt·f′f, Δt²·f″(f, f) and Δt²·f′f′f in the modified flow."""
    field: Any = _SeriesField(ExpressionOps(params))
    zero, refusal = (
        vector([sympy.S.Zero]),
        f"{label(training.method)} is no one-step integrator of the flow; use a Runge-Kutta method.",
    )
    try:
        state = training.method.init(field, zero, dt)
        series = sympy.expand(exactly(training.method.step(field, zero, state, dt).w[0]))
    except (AttributeError, TypeError):
        raise ValueError(refusal) from None
    if (
        scalars(state)
        or training.batches
        or abs(series.coeff(dt, 1).coeff(_F) - 1) > 1e-12
        or series.coeff(dt, 1).has(_SLOPE)
    ):
        raise ValueError(refusal)
    first = series.coeff(dt**2 * _SLOPE * _F) - sympy.S.Half
    bend = series.coeff(dt**3 * _BEND * _F**2) - sympy.Rational(1, 6) - first / 2
    chain = series.coeff(dt**3 * _SLOPE**2 * _F) - sympy.Rational(1, 6) - first
    return tuple(
        0 if c.is_number and abs(c) < 1e-13 else c for c in (first, bend, chain)
    )  # a decimal tableau's rounding


def _written(terms: dict[str, Any]) -> str:
    signed = ((name, sympy.S(c), sympy.S(c).could_extract_minus_sign()) for name, c in terms.items() if c)
    return "".join(f" {'-' if minus else '+'} ({-c if minus else c})·{name}" for name, c, minus in signed)


def modified_flow(
    training: Training, order: int = 1, *, start: Any = None, time: float = 1.0, params: Params = None
) -> ModifiedFlow:
    """The flow with its corrections up to Δt^order, for order 1 or 2. Euler's loss is U + Δt·‖∇U‖²/4."""
    if order not in (1, 2):
        raise ValueError(f"The order is {order}; give 1 or 2.")
    values = {name: exact(x) for name, x in by_name(params, training.parameters, complete=start is not None).items()}
    loss = training.loss.subs(values_for(values, training.loss.parameters))
    first, *second = _coefficients(training, values)
    bend, chain = second if order == 2 else (0, 0)
    g, weights = -loss.flow, sympy.Matrix(loss.weights)
    total, flow = loss.expr - first * dt * g.dot(g) / 2, loss.flow + first * dt * loss.hessian * g
    if bend or chain:
        along = sympy.Matrix([sympy.Dummy() for _ in weights])
        third = ((loss.hessian * along).jacobian(weights) * along).xreplace(dict(zip(along, g, strict=True)))
        flow -= dt**2 * (bend * third + chain * loss.hessian * loss.hessian * g)
        total += bend * dt**2 * g.dot(loss.hessian * g)
    is_gradient = sympy.simplify(chain - 2 * bend) == 0
    terms = "the gradient flow of U" + _written({"Δt·‖∇U‖²": -first / 2, "Δt²·∇Uᵀ·H·∇U": bend})
    if not is_gradient:
        terms = "dw/dt = -∇U" + _written({"Δt·H·∇U": first, "Δt²·∇³U(∇U, ∇U)": -bend, "Δt²·H²·∇U": -chain})
    sizes, errors = np.empty(0), np.empty((0, 2))
    if start is not None:
        if not is_gradient:
            raise ValueError("At this order the modified flow is no gradient, so it is not run; use order 1.")
        w, sizes = weight_array(start, loss.size, "the start").reshape(1, loss.size), time / _STEP_COUNTS
        ends = sweep(training, w, sizes, time=time, params=params).weights
        modified = [flow_ends(Loss(substitute(total, {"dt": exact(size)}), loss.weights), w, time)[0] for size in sizes]
        errors = np.linalg.norm([ends - flow_ends(loss, w, time), ends - modified], axis=2).T
    return ModifiedFlow(
        label(training.method),
        order,
        sympy.ImmutableMatrix(flow),
        total if is_gradient else None,
        terms,
        sizes,
        errors,
        training.settings(time=time),
    )
