"""From a training and a fixed point to its stability."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy

from dynamics.algebra.budget import Undecided
from dynamics.batches import Random, Shuffled
from dynamics.bounds.full_batch import FullBatch
from dynamics.bounds.matrix_free import large_stability
from dynamics.bounds.minibatch.orders import with_batches
from dynamics.bounds.record import Stability, with_cases
from dynamics.equilibria.local.describe import describe, is_large
from dynamics.equilibria.points import FixedPoint, Kind
from dynamics.results import Evidence, show
from dynamics.training import Training
from integrators.contract import label
from symbolic.formulas.names import alphabetical, by_name, name_of, substitute, symbols_by_name, values_for
from symbolic.formulas.numbers import exact
from symbolic.loss import Params

_HOVERS = (
    "That strict bound is for the point itself, where the gradients' history is empty and only eps divides the "
    "step. Past it, runs do not blow up: the divisor grows, and they hover around the point (or, if it never "
    "shrinks again, settle). With the divisor frozen, the threshold is a preconditioned sharpness of {threshold}/Δt."
)


def stability(training: Training, at: Any = None, *, params: Params = None) -> Stability:
    """The multipliers of the step at a fixed point, and the step sizes at which that point attracts.

    `at` is a point from `fixed_points`, or its weights. Symbols that `params` does not set stay in the
    formulas. Weights that are not a fixed point are refused, with the gradient there. Where the loss is too
    large for a Hessian they give the local threshold instead, and the result says so.
    """
    if not isinstance(training, Training):
        raise ValueError("stability takes a Training; pass Training(loss, Euler()).")
    values = {name: exact(value) for name, value in by_name(params, training.parameters).items()}
    if is_large(training.loss):
        return large_stability(training, at, values)
    point, values = _point(training, at, values)
    settings = {
        name_of(x): values.get(name_of(x), x)
        for x in training.parameters
        if name_of(x) in map(name_of, training.hyperparameters)
    }
    free = [x for x in training.parameters if name_of(x) not in values]
    free += [x for weight in point.weights for x in getattr(weight, "free_symbols", ())]
    blank = Stability(
        label(training.method),
        point,
        None,
        None,
        point.evidence,
        parameters=alphabetical(symbols_by_name(free).values()),
    )
    if point.on_kink:
        return replace(blank, notes=("The point lies on a kink, where there is no Hessian.",))
    if point.eigenvalues is None:
        return replace(
            blank, notes=("The Hessian's eigenvalues have no closed form; set the parameters with params=.",)
        )
    try:
        full = _full_batch(training, blank, settings)
        if training.batches is None:
            return full
        loss = training.loss.subs(values_for(values, training.loss.parameters))
        return with_batches(replace(training, loss=loss), blank, full, settings)
    except Undecided as why:
        notes = [f"That is because {why}; try runs with sweep."]
    if isinstance(training.batches, Shuffled):
        guide = stability(replace(training, batches=Random(training.batches.size)), at, params=params).max_dt
        notes += [f"As a guide, random batches of this size are stable up to Δt = {show(guide)}."] * (guide is not None)
    return replace(blank, notes=tuple(notes))


def _point(training: Training, at: Any, values: Mapping[str, sympy.Expr]) -> tuple[FixedPoint, dict[str, sympy.Expr]]:
    """The described point, and the values together with those that it was found for."""
    loss = training.loss
    if isinstance(at, FixedPoint) and at.origin and at.origin[0] is loss:
        found_for = {name_of(key): exact(value) for key, value in at.origin[1].items()}
        values = {**found_for, **values}
        if values_for(values, loss.parameters) == found_for:
            return at, values
    weights = getattr(at, "weights", at)
    if isinstance(weights, Sequence) and values:
        weights = [substitute(exact(weight), values) for weight in weights]
    return describe(loss.subs(values_for(values, loss.parameters)), weights), dict(values)


def _full_batch(training: Training, blank: Stability, settings: Mapping[str, sympy.Expr]) -> Stability:
    point = blank.point
    method: Any = getattr(training.method, "fixed", training.method)
    linear = FullBatch.of(method, point.eigenvalues or (), settings)
    if any(d.mode.linear.decays for d in linear.directions) and any(weight != 0 for weight in point.weights):
        raise ValueError(
            f"{blank.method} does not rest at {show(point.weights)}, because its decay pulls the weights towards zero; "
            "set weight_decay=0, or put an L2 penalty in the loss."
        )
    neutral = len(linear.directions) - len(linear.across)
    result = replace(blank, linear=linear, neutral=neutral)
    if not linear.across:
        return replace(
            result, notes=("The Hessian is zero here, so the multipliers do not decide; try runs with sweep.",)
        )
    result = with_cases(result, linear.stable_steps())
    result = replace(result, valid_if=result.valid_if & point.condition)
    rounded = any(d.size.is_Float or d.mode.is_rounded for d in linear.across) or sympy.Tuple(result.max_dt or 0).has(
        sympy.Float
    )
    if rounded and point.evidence is not Evidence.NUMERICAL:
        result = replace(
            result, evidence=Evidence.NUMERICAL if linear.across[0].mode.is_rounded else Evidence.CERTIFIED
        )
    if (
        point.eigenvalues_along
        and result.max_dt is not None
        and sympy.Tuple(*point.eigenvalues_along).free_symbols - set(blank.parameters)
    ):
        along = with_cases(blank, FullBatch.of(method, point.eigenvalues_along, settings).stable_steps()).max_dt
        result = replace(result, max_dt_along=along if along != result.max_dt else None)
    notes = []
    if any(d.mode.linear.requirements for d in linear.across):
        notes.append(
            "Once Δt is large the implicit step takes another root than the multiplier's, and leaves the point."
        )
    if result.stable_dt is not sympy.EmptySet and any(d.sign < 0 for d in linear.across):
        notes.append(f"The method makes this {point.kind} attract, although the flow leaves it.")
    if method is not training.method:
        result = replace(
            result, adaptive=True, evidence=Evidence.NUMERICAL if method.tableau.precision else result.evidence
        )
    if hasattr(method, "frozen") and not method.is_frozen and not linear.across[0].mode.linear.decays:
        result = replace(
            result, frozen_max_dt=with_cases(blank, FullBatch.of(method.frozen, [1], settings).stable_steps()).max_dt
        )
        notes.append(_HOVERS.format(threshold=show(result.frozen_max_dt)))
    if neutral and point.dimension != neutral:
        return _degenerate(replace(result, notes=tuple(notes)))
    return replace(result, notes=tuple(notes))


def _degenerate(result: Stability) -> Stability:
    """Flat directions that are not a set of fixed points decide what the multipliers cannot."""
    kind = result.point.kind
    if kind is Kind.MINIMUM or result.stable_dt is sympy.EmptySet:
        note = "Along its flat directions the loss rises only at higher order, so runs arrive slowly."
        return replace(result, notes=(*result.notes, note)) if kind is Kind.MINIMUM else result
    if kind in (Kind.SADDLE, Kind.MAXIMUM):
        note = "The multipliers miss this: along its flat directions the loss falls at higher order."
        return replace(result, stable_dt=sympy.EmptySet, max_dt=None, notes=(*result.notes, note))
    note = "Along its flat directions neither the multipliers nor the loss decide; try runs with sweep."
    return replace(result, stable_dt=None, max_dt=None, notes=(*result.notes, note))
