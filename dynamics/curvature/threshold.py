"""The local threshold: the step at which a method would turn unstable if the curvature stayed as it is here."""

import math
from dataclasses import dataclass, replace
from typing import Any

import sympy

from dynamics.algebra.budget import Undecided
from dynamics.bounds.full_batch import FullBatch
from dynamics.curvature.lanczos import Product, largest
from dynamics.curvature.spectrum import one_point
from dynamics.fields.numeric import LossField
from dynamics.results import Result, paragraph, show
from dynamics.training import Training
from integrators import AdamW
from integrators.contract import label
from symbolic.formulas.names import by_name, name_of, values_for
from symbolic.formulas.numbers import Floats, exact, floats
from symbolic.loss import Params
from symbolic.readings.arrays import ArrayOps


@dataclass(frozen=True, repr=False)
class LocalThreshold(Result):
    """No fixed point is involved, so this is no promise: past it the loss oscillates, and may or may not blow up."""

    method: str
    sharpness: float
    residual: float
    preconditioned: bool
    max_dt: float | None  # None for a method that has no threshold, such as a line search
    dt: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def stable(self) -> bool | None:
        """Whether `dt` is below `max_dt`; None if either is missing."""
        return None if self.dt is None or self.max_dt is None else self.dt < self.max_dt

    def __str__(self) -> str:
        measured = f"the {'preconditioned ' * self.preconditioned}sharpness is {show(self.sharpness)}"
        if self.max_dt is None:
            return paragraph(f"Here {measured}; {self.method} has no local threshold.")
        words = [f"Here {measured}, so the local threshold of {self.method} is Δt = {show(self.max_dt)}."]
        words += [f"Δt = {show(self.dt)} is {'below' if self.stable else 'past'} it."] * (self.dt is not None)
        return paragraph(" ".join([*words, *self.notes]))


class Gauge:
    """Measures the sharpness that matters to a method, and turns it into a step size."""

    def __init__(self, training: Training, params: Params) -> None:
        values = by_name(params, training.parameters, complete=True)
        self.loss, self.method = training.loss, training.method
        self.own = values_for(values, self.loss.parameters)
        self.settings = {name_of(x): exact(values[name_of(x)]) for x in training.hyperparameters}
        self.ops = ArrayOps({name: floats(value, name)[()] for name, value in values.items()})
        self.preconditioned = hasattr(self.method, "preconditioner")
        linear: Any = getattr(self.method, "frozen", getattr(self.method, "fixed", self.method))
        self.shift = 0.0
        if getattr(linear, "weight_decay", 0) != 0 and not isinstance(linear, AdamW):  # such decay is curvature
            self.shift, linear = self.ops.const(linear.weight_decay), replace(linear, weight_decay=0)
        self.linear = linear

    def operator(self, w: Floats, state: Any) -> Product:
        """The symmetric form of P⁻¹H, where P is the method's divisor."""
        product, scales = self.loss.hessian_operator(w, self.own), 1.0
        if self.preconditioned:
            method: Any = self.method
            if state is None:  # the divisor of a first step from here
                field = LossField(self.loss, self.ops)
                state = method.step(field, w, method.init(field, w, 1.0), 1.0).state
            scales = method.preconditioner(self.ops, state) ** -0.5
        return lambda v: scales * (product(scales * v) + self.shift * scales * v)

    def max_dt(self, sharpness: float) -> float | None:
        if not sharpness > 0:
            return math.inf
        try:
            cases = FullBatch.of(self.linear, [sympy.Float(sharpness)], self.settings).stable_steps()
        except Undecided:
            return None
        return float(cases[0].spans[0][1]) if cases and cases[0].spans[0][0] == 0 else 0.0


def local_threshold(
    training: Training,
    at: Any = None,
    dt: float | None = None,
    *,
    state: Any = None,
    tol: float = 1e-6,
    params: Params = None,
) -> LocalThreshold:
    """At any weights, or at the end of a run. For Adam and its kin the run's `state` gives the preconditioner."""
    gauge, w = Gauge(training, params), one_point(training.loss, at)
    found = largest(gauge.operator(w, getattr(at, "state", None) if state is None else state), len(w), 1, tol)
    notes = ["That is for the full batch; small batches turn unstable sooner."] * (training.batches is not None)
    notes += ["The sharpness did not converge."] * (not found.converged)
    value, size = float(found.values[0]), None if dt is None else float(floats(dt, "dt"))
    return LocalThreshold(
        label(training.method),
        value,
        float(found.residuals[0]),
        gauge.preconditioned,
        gauge.max_dt(value),
        size,
        tuple(notes),
    )
