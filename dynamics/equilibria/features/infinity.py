"""Ends at infinity: the loss settles while the weights run away."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from dynamics.results import Evidence, Result, paragraph, show
from dynamics.runs.many import sweep
from dynamics.runs.outcomes import Outcome
from dynamics.training import Training
from integrators import AdaptiveSDIRK
from symbolic import Loss
from symbolic.formulas.names import by_name
from symbolic.formulas.numbers import Floats
from symbolic.formulas.printing import text
from symbolic.loss import Params, weight_array

t = sympy.Symbol("t", positive=True)

TIMES = 10.0 ** np.arange(6, 11)
_STEPS_A_LEG = 2_000
_WORK = 200_000  # starts times rows times weights squared


@dataclass(frozen=True, repr=False)
class Escape(Result):
    """As seen in the flow up to t = 1e10. `law` is each weight as a formula in `t`, if it fits one."""

    loss: float  # its limit
    direction: tuple[float, ...]  # a unit vector
    growth: str
    law: tuple[sympy.Expr, ...] | None
    share: float  # of the starts
    weights: tuple[float, ...]  # at the last time
    evidence: Evidence = Evidence.NUMERICAL

    def __str__(self) -> str:
        limit = Fraction(self.loss).limit_denominator(64)
        sentence = (
            f"From {self.share:.0%} of the starts the weights escape to infinity, growing {self.growth}, while the "
            f"loss tends to {limit if abs(limit - self.loss) < 1e-7 else show(self.loss)}."
        )
        if self.law and len(self.law) <= 4:
            return paragraph(f"{sentence} For large t, w ≈ ({', '.join(map(text, self.law))}).")
        return paragraph(f"{sentence} One such run heads along {show(self.direction, digits=2)}.")


def escapes(loss: Loss, starts: Any = None, *, seed: int = 0, params: Params = None) -> tuple[Escape, ...]:
    """The ways in which the flow escapes from the starts (by default random ones), lowest limit first."""
    loss = loss.subs(by_name(params, loss.parameters, complete=True))
    if starts is None:
        count = int(np.clip(_WORK / (loss.objective.rows * loss.size**2), 2, 512 if loss.size > 2 else 64))
        starts = np.random.default_rng(seed).normal(size=(count, loss.size))
    w = weight_array(starts, loss.size, "the starts").reshape(-1, loss.size)
    total, history = len(w), np.empty((len(w), 0, loss.size + 1))
    for duration in np.diff(TIMES, prepend=0):
        runs = sweep(Training(loss, AdaptiveSDIRK(1e-7, 1e-9)), w, time=duration, steps=_STEPS_A_LEG)
        going = (runs.time == duration) & (runs.outcome == Outcome.UNDECIDED)
        now = np.column_stack([runs.weights, runs.loss])
        w, history = runs.weights[going], np.concatenate([history, now[:, None]], axis=1)[going]
    found = sorted(filter(None, (_escape(path[:, :-1], path[:, -1]) for path in history)), key=lambda e: e.loss)
    groups: list[list[Escape]] = []
    for escape in found:
        if groups and escape.loss - groups[-1][0].loss <= 1e-5 * (1 + abs(escape.loss)):
            groups[-1].append(escape)
        else:
            groups.append([escape])
    return tuple(replace(min(group, key=lambda e: e.law is None), share=len(group) / total) for group in groups)


def _escape(path: Floats, losses: Floats) -> Escape | None:
    """From the weights and losses at times a factor of ten apart."""
    moves, falls = np.diff(path, axis=0), -np.diff(losses)
    before, last = np.linalg.norm(moves[-2:], axis=1)
    outward = np.linalg.norm(path[-1]) > np.linalg.norm(path[-2])
    settles = falls[-1] < 0.9 * falls[-2] or abs(falls[-1]) < 1e-14
    if not (last > 1e-2 and last > 0.85 * before and outward and settles):
        return None
    ratio = falls[-1] / falls[-2] if falls[-1] > 1e-14 else 0
    limit = losses[-1] - falls[-1] * ratio / (1 - ratio)  # the falls are a geometric series
    limit = 0.0 if abs(limit) < max(0.2 * falls[-1], 1e-14) else limit
    power, steady = math.log10(last / before), np.linalg.norm(moves[-1] / last - moves[-2] / before) < 1e-2
    growth, law = "without a simple law", None
    if steady and abs(power) < 2e-3:
        slopes = moves[-1] / math.log(10)
        growth, law = "like log t", _law(slopes, sympy.log(t), path[-1] - slopes * math.log(TIMES[-1]))
    elif steady and power > 0.02:
        scales = moves[-1] / (TIMES[-1] ** power - TIMES[-2] ** power)
        growth, law = f"like t^{power:.3g}", _law(scales, t ** sympy.Float(f"{power:.4g}"), 0 * scales)
    elif power < 0:
        growth = "more slowly than log t"
    direction = np.round(moves[-1] / last, 6) + 0.0
    return Escape(float(limit), tuple(direction.tolist()), growth, law, 1.0, tuple(path[-1].tolist()))


def _law(scales: Floats, shape: sympy.Expr, offsets: Floats) -> tuple[sympy.Expr, ...]:
    def digits(value: float) -> sympy.Expr:
        return sympy.Float(f"{value:.4g}") if abs(value) > 1e-4 * abs(scales).max() else sympy.S.Zero

    return tuple(digits(scale) * shape + digits(offset) for scale, offset in zip(scales, offsets, strict=True))
