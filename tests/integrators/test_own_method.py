"""A method written outside the package gets everything."""

from dataclasses import dataclass

import pytest
import sympy

from dynamics import Training, compare, simulate, stability, sweep
from integrators import Euler, Method, Step
from tests.problems import AND, DOUBLE_WELL, assert_is_the_bound, starts

rho = sympy.Symbol("rho", positive=True)
MINIMUM = [0.5, 0.5, -0.5]


@dataclass(frozen=True)
class LookUphill(Method):
    """Takes the gradient a little way uphill."""

    rho: float = 0.5

    def step(self, field, w, state, dt):
        uphill = w - field.ops.const(self.rho) * field.rate(w)
        return Step(w + dt * field.rate(uphill), state, dt)


def test_it_gets_a_bound_a_sweep_and_a_row():
    training = Training(AND, LookUphill())
    assert stability(training, MINIMUM).max_dt == sympy.Rational(4, 3)
    assert stability(Training(DOUBLE_WELL, LookUphill(rho)), [1]).max_dt == 1 / (2 * rho + 1)
    assert_is_the_bound(training, MINIMUM, 4 / 3)
    assert sweep(training, starts(100, 3), 0.5, steps=100).counts == {"converged": 100}
    row = compare(AND, [Euler(), LookUphill()], [0, 0, 0], dt=0.5, time=20)["LookUphill"]
    assert (row.max_dt, row.evaluations, row.outcome) == (pytest.approx(4 / 3), 80, "converged")


def test_a_plain_class_with_state_and_floats():
    class AdamsBashforth:
        weight = 1.5

        def __init__(self):
            self.scale = 1.0

        def init(self, field, w, dt):
            return {"last": field.rate(w)}

        def step(self, field, w, state, dt):
            rate = field.rate(w)
            return Step(w + self.scale * dt * (self.weight * rate - 0.5 * state["last"]), {"last": rate}, dt, True)

    method = AdamsBashforth()
    assert stability(Training(AND, method), MINIMUM).max_dt == 1
    assert_is_the_bound(Training(AND, method), MINIMUM, 1)
    method.scale = 2.0  # what was compiled and derived must not be reused
    assert stability(Training(AND, method), MINIMUM).max_dt == sympy.S.Half
    assert_is_the_bound(Training(AND, method), MINIMUM, 0.5)


@pytest.mark.parametrize(
    "direction",
    [
        lambda ops, rate: ops.where(rate > 0, 1, -1),
        lambda ops, rate: rate / ops.sqrt(ops.dot(rate, rate)),
        lambda ops, rate: ops.where(rate > 0, rate, 3 * rate),
    ],
)
def test_a_rule_that_is_not_linear_is_undecided(direction):
    class Rule(Method):
        def step(self, field, w, state, dt):
            return Step(w + dt * direction(field.ops, field.rate(w)), state, dt)

    assert stability(Training(AND, Rule()), MINIMUM).stable_dt is None
    assert simulate(Training(AND, Rule()), [2, 2, 2], 0.01, steps=1000).weights == pytest.approx(MINIMUM, abs=0.02)


@pytest.mark.parametrize(
    ("first", "following"), [((1.9, 0.1), lambda a, b: (b, a)), ((1.9, 0), lambda a, b: (2 - a, b))]
)
def test_alternating_steps_get_no_false_bound(first, following):
    class Alternating(Method):
        def init(self, field, w, dt):
            return tuple(map(field.ops.const, first))

        def step(self, field, w, state, dt):
            return Step(w + dt * state[0] * field.rate(w), following(*state), dt)

    result = stability(Training(AND, Alternating()), MINIMUM)
    assert result.stable_dt is None and "does not settle" in str(result)


def test_a_step_that_gives_bare_weights_is_told_so():
    class Bare(Method):
        def step(self, field, w, state, dt):
            return w + dt * field.rate(w)

    for ask in (lambda t: stability(t, MINIMUM), lambda t: sweep(t, MINIMUM, 0.1, steps=2), lambda t: t.equations):
        with pytest.raises(ValueError, match="return Step"):
            ask(Training(AND, Bare()))
