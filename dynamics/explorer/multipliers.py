"""The multipliers at the sliders' values. Unlike `stability` this derives no bound, which can take seconds."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided
from dynamics.batches import Cyclic, Random
from dynamics.bounds.full_batch import FullBatch
from dynamics.bounds.minibatch.choice import spectrum_around
from dynamics.bounds.minibatch.following import FollowedEpoch
from dynamics.bounds.minibatch.spectrum import Spectrum
from dynamics.bounds.minibatch.steps import BatchStep, float_rows
from dynamics.bounds.modes import Mode, mode_of
from dynamics.bounds.record import Stability
from dynamics.bounds.verdicts import Verdict
from dynamics.equilibria.points import FixedPoint
from dynamics.results import Evidence
from dynamics.training import Training
from symbolic.formulas.names import substitute, symbols_by_name, values_for
from symbolic.formulas.numbers import exact

_APPROACH = np.geomspace(1 / 30, 1, 12)  # parts of Δt, along which an orbit is followed


class Multipliers(NamedTuple):
    """`across` leaves out the `neutral` directions. If the verdict is undecided it is empty, and `note` says why."""

    across: Any
    neutral: int
    verdict: Verdict
    note: str


def prepare(training: Training, params: Mapping[str, float]) -> None:
    """Derive and compile now all that a later value of a slider could call for."""
    for sign in (1, -1, 0):
        with suppress(Undecided):
            _mode(training, sign, params)
    with suppress(Undecided, ValueError):
        if _may_follow(training, params):
            FollowedEpoch(training, np.zeros(training.loss.size), params, 1)


def linearised(
    training: Training, point: FixedPoint | None, params: Mapping[str, float]
) -> Callable[[float], Multipliers]:
    """The multipliers at the point, as a function of Δt."""

    def undecided(why: Exception) -> Multipliers:
        return Multipliers(np.empty(0, dtype=complex), 0, Verdict.UNDECIDED, f"There are none because {why}.")

    try:
        result = _stability(training, point, params)
    except Undecided as why:
        answer = undecided(why)
        return lambda dt: answer

    def at(dt: float) -> Multipliers:
        try:
            if isinstance(result.linear, Spectrum) and isinstance(result.linear.numeric, FollowedEpoch):
                _follow(result.linear.numeric, dt)
            across = result.multipliers_at(dt, neutral=False)
            return Multipliers(across, result.neutral, result.verdict(dt), " ".join(result.notes))
        except Undecided as why:
            return undecided(why)
        except np.linalg.LinAlgError:
            return undecided(Undecided("the step is singular at this Δt"))

    return at


def _method(training: Training) -> Any:
    return getattr(training.method, "fixed", training.method)


def _mode(training: Training, sign: int, params: Mapping[str, float]) -> Mode:
    return _put(mode_of(_method(training), sign, symbols_by_name(training.hyperparameters)), params)


def _put(mode: Mode, params: Mapping[str, float]) -> Mode:
    """A mode is derived once, with its settings as symbols, and their values are put in afterwards."""
    linear, values = mode.linear, {name: exact(value) for name, value in params.items()}
    jacobian, *requirements = (substitute(x, values) for x in (linear.jacobian, *linear.requirements))
    if jacobian.has(sympy.nan, sympy.zoo):
        raise Undecided("the step has no linearisation at these settings")
    return Mode(replace(linear, jacobian=jacobian, requirements=tuple(requirements)), ())


def _stability(training: Training, point: FixedPoint | None, params: Mapping[str, float]) -> Stability:
    if point is None:
        raise Undecided("no fixed point was found")
    if point.eigenvalues is None:
        raise Undecided("the point lies on a kink, where there is no Hessian")
    method, settings = _method(training), values_for(params, training.hyperparameters)
    full = FullBatch.of(method, point.eigenvalues, symbols_by_name(training.hyperparameters))
    full = FullBatch(tuple(d._replace(mode=_put(d.mode, settings)) for d in full.directions))
    if full.directions[0].mode.linear.decays and any(point.weights):
        raise Undecided("the method's decay pulls the weights away from this point")
    neutral, notes = len(full.directions) - len(full.across), []
    if method is not training.method:
        notes.append("The method chooses its own steps; these hold for a step fixed at Δt.")
    if hasattr(method, "frozen") and not method.is_frozen:
        notes.append("At rest only eps divides the step. Where that is unstable, runs hover nearby.")
    if neutral and point.dimension != neutral:
        notes.append("Along the flat directions the multipliers do not decide.")
    result = Stability("", point, None, None, Evidence.NUMERICAL, neutral=neutral, notes=tuple(notes), linear=full)
    return _with_batches(training, result, params) if training.batches else result


def _may_follow(training: Training, params: Mapping[str, float]) -> bool:
    """Whether cyclic batches may move the orbit to where the linearisation at the point does not describe it."""
    cyclic = isinstance(training.batches, Cyclic)
    return cyclic and not training.loss.is_quadratic and _mode(training, 1, params).linear.is_linear


def _with_batches(training: Training, full: Stability, params: Mapping[str, float]) -> Stability:
    batches, point, size = training.batches, full.point, training.loss.size
    if point.dimension != full.neutral or full.neutral == size:
        raise Undecided("the point is degenerate")
    loss = training.batched_loss.subs(values_for(params, training.loss.parameters))
    step = BatchStep.of(training.method, symbols_by_name(training.hyperparameters))
    step, rows = replace(step, jacobian=_mode(training, 1, params).linear.jacobian), float_rows(loss, point)
    try:
        spectrum, notes = spectrum_around(training, point, step, rows, None, params)
    except ValueError:
        raise Undecided("there are too many weights to follow the orbit") from None
    what = "error's mean square" if spectrum.is_moment else "orbit around it"
    span = "step" if isinstance(batches, Random) else "epoch"
    return replace(
        full, linear=spectrum, notes=(f"They are those of the {what}, over one {span}.", *notes, *full.notes)
    )


def _follow(epoch: FollowedEpoch, dt: float) -> None:
    reached = max((known for known in epoch.found if known <= dt), default=0)
    if any(np.isnan(epoch.matrix(step)).any() for step in (dt * _APPROACH).tolist() if step > reached):
        raise Undecided("the batches' orbit could not be followed to this Δt")
