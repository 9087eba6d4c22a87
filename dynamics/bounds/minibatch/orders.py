"""The stability of cyclic, random and shuffled training, and what each settles on."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided, within
from dynamics.batches import Cyclic, Random
from dynamics.bounds.minibatch.choice import spectrum_around
from dynamics.bounds.minibatch.spectrum import SECONDS, Spectrum
from dynamics.bounds.minibatch.steps import BatchStep, exact_rows, float_rows
from dynamics.bounds.record import Stability, step_size, with_cases
from dynamics.results import Evidence, dt
from dynamics.training import Training
from symbolic.formulas.numbers import Floats
from symbolic.networks.backpropagation import NetworkObjective

_MAX_EXACT_ROWS = 16
_MAX_EXACT_SIZE = 6  # weights and state


@dataclass(frozen=True, repr=False, eq=False)
class BatchStability(Stability):
    """`full_batch_max_dt` is the bound with all rows at each step; under `Random` with Euler, also the mean's."""

    full_batch_max_dt: sympy.Expr | None = None

    @property
    def _spectrum(self) -> Spectrum:
        spectrum = self._linear()
        assert isinstance(spectrum, Spectrum)
        return spectrum

    def _formulas(self, name: str) -> Any:
        """What the exact operator gives for a symbolic Δt, or None."""
        with suppress(Undecided):
            if self._spectrum.exact is not None:
                return within(6 * SECONDS, lambda: getattr(self._spectrum.exact, name)(dt))
        return None

    def _numbers(self, name: str, step: Any) -> Any:
        self._linear(numbers=True)
        return getattr(self._spectrum.numeric, name)(float(step_size(step)))

    def _around_point(self, offsets: Any) -> tuple[sympy.Expr, ...]:
        return tuple(sympy.factor(w + offset) for w, offset in zip(self.point.weights, offsets, strict=True))

    @cached_property
    def _fastest(self) -> None:  # too costly a search for what the noise leaves of its meaning
        return None


class CyclicStability(BatchStability):
    """Of the periodic orbit around the point. The multipliers are Floquet's: they act once an epoch."""

    _settles = "with cyclic batches settles on a periodic orbit"

    @cached_property
    def orbit(self) -> tuple[tuple[sympy.Expr, ...], ...] | None:
        """The weights just before each step of an epoch, as formulas in `dt`; None if only `orbit_at` is known."""
        offsets = self._formulas("orbit")
        return None if offsets is None else tuple(map(self._around_point, offsets))

    @property
    def mean(self) -> tuple[sympy.Expr, ...] | None:
        return self.orbit and tuple(sympy.factor(sum(values) / len(values)) for values in zip(*self.orbit, strict=True))

    def orbit_at(self, dt: Any) -> Floats:
        orbit: Floats = self._numbers("orbit", dt) + np.array(self.point.weights, dtype=float)
        return orbit


class MomentStability(BatchStability):
    """In mean square. The multipliers are those of the error's second moment."""

    _settles = "with shuffled batches is stable in mean square"


class RandomStability(MomentStability):
    _settles = "with random batches is stable in mean square"

    @cached_property
    def _stationary(self) -> Any:
        return self._formulas("stationary")

    @property
    def mean(self) -> tuple[sympy.Expr, ...] | None:
        """Of the weights in the long run, as formulas in `dt`."""
        return self._stationary and self._around_point(self._stationary[0])

    @property
    def covariance(self) -> sympy.ImmutableMatrix | None:
        """Of the weights in the long run, as formulas in `dt`; None if only `covariance_at` is known."""
        return self._stationary and sympy.ImmutableMatrix(self._stationary[1]).applyfunc(sympy.factor)

    def covariance_at(self, dt: Any) -> Floats:
        self._linear(numbers=True)
        if not self._spectrum.radius([float(step_size(dt))])[0] < 1:
            raise ValueError(f"At Δt = {dt} the covariance grows without bound; take a step below max_dt.")
        covariance: Floats = self._numbers("stationary", dt)[1]
        return covariance


def with_batches(
    training: Training, blank: Stability, full: Stability, settings: Mapping[str, sympy.Expr]
) -> Stability:
    """`full` is the result for the full batch, and `blank` the same with nothing decided."""
    loss, batches, point = training.batched_loss, training.batches, blank.point
    assert batches is not None and isinstance(loss.objective, NetworkObjective)
    if full.stable_dt is None or point.dimension != full.neutral:
        raise Undecided("the point is degenerate")
    record = {Cyclic: CyclicStability, Random: RandomStability}.get(type(batches), MomentStability)
    result = record(**vars(replace(blank, neutral=full.neutral)), full_batch_max_dt=full.max_dt)
    step, rank = BatchStep.of(training.method, settings), loss.size - full.neutral
    rows = None if blank.parameters else float_rows(loss, point)
    formulas = None
    if (
        point.evidence is Evidence.EXACT
        and loss.objective.rows <= _MAX_EXACT_ROWS
        and rank * step.jacobian.rows <= _MAX_EXACT_SIZE
    ):
        with suppress(Undecided):
            formulas = within(SECONDS, lambda: exact_rows(loss, point))
    spectrum, notes = spectrum_around(training, point, step, rows, formulas, settings)
    try:
        cases = within(SECONDS, lambda: spectrum.solve_for(dt))
    except Undecided:
        if not rows:
            raise
        spectrum, result = replace(spectrum, exact=None), replace(result, evidence=Evidence.NUMERICAL)
        cases = within(24 * SECONDS, spectrum.first_interval)
        if not cases and full.stable_dt is not sympy.EmptySet:
            raise Undecided("no stable orbit was found near the point") from None
        if cases and (end := cases[0].spans[0][1]) != sympy.oo:
            if spectrum.radius([float(end) * (1 - 1e-9)])[0] < 0.99:
                raise Undecided(f"the orbit could not be followed past Δt = {float(end):g}") from None
            notes.append("The bound is where stability is first lost; larger steps were not searched.")
    return with_cases(replace(result, linear=spectrum, notes=tuple(notes)), cases)
