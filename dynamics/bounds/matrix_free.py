"""Stability of a loss too large for a Hessian, from the extreme eigenvalues alone."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided
from dynamics.algebra.cells import Case
from dynamics.bounds.full_batch import FullBatch
from dynamics.bounds.record import Stability, with_cases
from dynamics.curvature.lanczos import largest
from dynamics.curvature.spectrum import one_point
from dynamics.equilibria.points import FixedPoint, Kind
from dynamics.results import Evidence, paragraph, show, show_set
from dynamics.runs.convergence import TOLERANCE, assess
from dynamics.training import Training
from integrators.contract import label
from symbolic.formulas.names import by_name, name_of, values_for
from symbolic.formulas.numbers import floats

_BOTTOM_PRODUCTS = 150


@dataclass(frozen=True, repr=False, eq=False)
class LargeStability(Stability):
    """Its multipliers are those of the extreme eigenvalues. Off a fixed point, `max_dt` is the local threshold."""

    is_fixed: bool = True

    @cached_property
    def _fastest(self) -> None:  # it would need the smallest positive eigenvalue
        return None

    @property
    def headline(self) -> str:
        if self.is_fixed or not isinstance(self.stable_dt, sympy.Interval):
            return super().headline
        return f"The local threshold of {self.method} here allows {show_set(self.stable_dt)}"

    def __str__(self) -> str:
        return paragraph(" ".join([f"{self.headline}. The sharpness is {show(self.point.sharpness)}.", *self.notes]))


def large_stability(training: Training, at: Any, values: Mapping[str, sympy.Expr]) -> LargeStability:
    loss, values = training.loss, by_name(values, training.parameters, complete=True)
    own = {name_of(x): floats(values[name_of(x)], str(x)) for x in loss.parameters}
    w = one_point(loss, at)
    product, judged = (
        loss.hessian_operator(w, own),
        assess(loss, w[None], {name: x[None] for name, x in own.items()}, lone=True),
    )
    top, is_fixed = largest(product, loss.size, 1, 1e-7), bool(judged.distance[0] <= TOLERANCE)
    spectrum = [float(top.values[0])]
    notes = [f"This is not a fixed point: the gradient's length is {show(float(judged.slope[0]), 3)}."] * (not is_fixed)
    if is_fixed and (
        least := -largest(lambda v: -product(v), loss.size, 1, 1e-4, limit=_BOTTOM_PRODUCTS).values[0]
    ) < -1e-5 * abs(spectrum[0]):
        spectrum.insert(0, float(least))
    kind = (
        Kind.DEGENERATE
        if not is_fixed
        else Kind.MINIMUM
        if spectrum[0] > 0
        else Kind.SADDLE
        if spectrum[-1] > 0
        else Kind.MAXIMUM
    )
    point = FixedPoint(tuple(w.tolist()), float(judged.loss[0]), tuple(spectrum), kind, 0, Evidence.NUMERICAL)
    method: Any = getattr(training.method, "fixed", training.method)
    result = LargeStability(
        label(training.method),
        point,
        None,
        None,
        Evidence.NUMERICAL,
        adaptive=method is not training.method,
        is_fixed=is_fixed,
    )
    settings = values_for(values, training.hyperparameters)
    try:
        if training.batches or not top.converged or (spectrum[-1] <= 0 and len(spectrum) == 1):
            raise Undecided(
                "the loss is too large for a minibatch bound" if training.batches else "no positive sharpness was found"
            )
        linear = FullBatch.of(method, spectrum, settings)
        if linear.directions[0].mode.linear.decays and is_fixed and np.any(w):
            raise ValueError(f"{result.method} does not rest here, because of its decay; set weight_decay=0.")
        # The eigenvalues in between are unknown, so only the interval from zero can be vouched for.
        cases = [Case(case.condition, case.spans[:1]) for case in linear.stable_steps() if case.spans[0][0] == 0]
        if hasattr(method, "frozen"):
            result = replace(
                result,
                frozen_max_dt=with_cases(result, FullBatch.of(method.frozen, [1], settings).stable_steps()).max_dt,
            )
            notes.append(
                "That is the strict bound, with no history of gradients; local_threshold gives the one along a run."
            )
        return replace(with_cases(result, cases), linear=linear, notes=tuple(notes))
    except Undecided as why:
        return replace(result, notes=(*notes, f"That is because {why}; try local_threshold or runs."))
