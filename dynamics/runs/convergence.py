"""Has a run arrived? A small gradient is not enough: it must be small for the curvature there.

Curvature is measured by moving the weights a little and watching the gradient. Unlike the Hessian's
formula, this sees when floating point has saturated.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dynamics.fields.numeric import LossField
from dynamics.runs.programs import for_each_row
from integrators.solvers.krylov import conjugate_residuals
from symbolic import Loss
from symbolic.formulas.numbers import Floats
from symbolic.loss import evaluate
from symbolic.readings.ops import Ops, Value
from symbolic.readings.unsaturated import UnsaturatedOps

TOLERANCE = 1e-6  # the default distance, relative to max(1, |weight|), that counts as arrived
_PROBE = 1e-6
_ROUNDING = 1e-14
_NO_LOSS = 1e-11
_MAX_PRODUCTS = 40


class Assessment(NamedTuple):
    loss: Any
    slope: Any  # the gradient's length
    distance: Any  # to a fixed point, estimated; infinite where there is no telling


def assess(
    loss: Loss, weights: Floats, params: Mapping[str, Any], tol: float = TOLERANCE, lone: bool = False
) -> Assessment:
    """For each row of weights. A distance past `tol` is only known to be so."""
    result = Assessment(*for_each_row(loss, "assess", lambda: _judge(loss), params, weights, tol, lone=lone).T)
    doubtful = np.flatnonzero((result.distance <= tol) & (abs(result.loss) > _NO_LOSS))
    if loss.can_saturate and doubtful.size:
        own = {name: value[doubtful] for name, value in params.items()}
        held = for_each_row(loss, "plateau", lambda: partial(_is_held, loss), own, weights[doubtful], lone=lone)
        result.distance[doubtful[held[:, 0] == 0]] = np.inf
    return result


def _unsaturated_gradient(loss: Loss, ops: Ops, w: Value) -> Value:
    return loss.objective.gradient(UnsaturatedOps(ops) if loss.can_saturate else ops, w)


def _is_held(loss: Loss, ops: Ops, w: Value) -> Value:
    """Whether the curvature can balance the pull that saturated units would have, were they not saturated.

    If not, the weights lie on a plateau that only rounding has made level.
    """
    field = LossField(loss, ops)
    pull = _unsaturated_gradient(loss, ops, w) + field.rate(w)
    size, probe = ops.largest(ops.abs(pull)), ops.array(np.cos(np.arange(loss.size)))
    stiffest = ops.largest(ops.abs(field.jvp(w, probe)))
    reach = 1e7 * size / stiffest
    significant = size > _ROUNDING * stiffest
    balance = conjugate_residuals(
        ops,
        lambda v: -field.jvp(w, v),
        pull,
        tolerance=ops.where(significant, 1e-4, np.inf),
        limit=min(4 * loss.size, 400),
        reach=reach,
    )
    return ~significant | ((balance.residual <= 1e-4) & (ops.largest(ops.abs(balance.solution)) <= reach))


def _judge(loss: Loss) -> Callable[[Ops, Value, Value], Assessment]:
    random = np.random.default_rng(0)
    probes = random.uniform(0.5, 1, (2, loss.size)) * random.choice([-1, 1], (2, loss.size))
    if loss.has_kinks:  # so that each weight is moved to both sides
        probes[1] = -np.copysign(probes[1], probes[0])
    somewhere = {symbol: random.uniform(0.3, 0.7) for symbol in loss.parameters}
    slopes = evaluate(partial(_unsaturated_gradient, loss), [0.1 * probes], loss.size, loss.parameters, somewhere)
    unused = np.all(slopes == 0, axis=0)

    def judge(ops: Ops, w: Value, tol: Value) -> Assessment:
        field = LossField(loss, ops)
        scale = ops.maximum(ops.abs(w), 1)
        rate = field.rate(w)
        pull = scale * rate

        def curvature(direction: Value) -> Value:
            length = _PROBE / ops.largest(ops.abs(direction))
            return (pull - scale * field.rate(w + length * (scale * direction))) * (1 / length)

        responses = [curvature(ops.array(probe)) for probe in probes]
        stiffness = ops.maximum(*map(ops.abs, responses))
        stiffest = ops.largest(stiffness)
        # Weight by weight, so that a stiff weight cannot hide one that is far off.
        size = ops.abs(pull)
        distance = ops.largest(ops.where(size <= 0, 0, size / stiffness))
        if loss.can_saturate:
            # Behind a kink a weight may really do nothing. Elsewhere, no response means saturation.
            weakest = stiffest if loss.has_kinks else -ops.largest(-stiffness - ops.array(unused * 1.0))
            distance = ops.where(weakest > 0, distance, np.inf)
        noise = _ROUNDING * stiffest * ops.largest(ops.abs(w) / scale)
        enough = ops.where(distance <= tol, noise / ops.largest(size), np.inf)
        newton = conjugate_residuals(
            ops, curvature, pull, tolerance=enough, limit=min(2 * loss.size, _MAX_PRODUCTS), reach=tol
        )
        distance = ops.maximum(ops.largest(ops.abs(newton.solution)), distance)
        if loss.is_partial:  # at the edge of its domain there is no curvature to measure, so the slope must vanish
            on_edge = ~(sum(ops.dot(x, x) for x in (*responses, newton.solution)) >= 0)
            distance = ops.where(on_edge & ~(ops.largest(size) <= distance), ops.largest(size), distance)
        leaving = newton.least_curvature < -1e-4 * stiffest  # close to a saddle, but on the way out
        slope = ops.sqrt(ops.dot(rate, rate))
        return Assessment(field.value(w), slope, ops.where(leaving | ~(slope < np.inf), np.inf, distance))

    return judge
