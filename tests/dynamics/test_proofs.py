import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from dynamics import Training, fixed_points, safe_step, simulate, sweep
from dynamics.equilibria.boxes import contains
from integrators import Euler
from symbolic import L2, Dataset, Loss, Network, gate
from symbolic.formulas.reader import read_formula
from symbolic.formulas.stable import stabilise
from symbolic.readings.intervals import Interval, IntervalOps
from tests.problems import XOR

MUELLER_BROWN = Loss(
    "-200*exp(-(x - 1)^2 - 10*y^2) - 100*exp(-x^2 - 10*(y - 0.5)^2)"
    " - 170*exp(-6.5*(x + 0.5)^2 + 11*(x + 0.5)*(y - 1.5) - 6.5*(y - 1.5)^2)"
    " + 15*exp(0.7*(x + 1)^2 + 0.6*(x + 1)*(y - 1) + 0.7*(y - 1)^2)"
)
FORMULAS = (
    "exp(40*w) tanh(w) logistic(30*w) softplus(9*w) sin(3*w) cos(w) tan(w) atan(w) erfc(w) cosh(w) log(cosh(w)) "
    "w^3-0.1*w^2 1/w (w-1)^-2 log(w^2+0.1) sqrt(w^2+0.3) (w^2+1)^0.3 exp(w)-1 acos(w/40)"
)


@pytest.mark.parametrize("text", FORMULAS.split())
def test_intervals_hold_the_true_values(text):
    random, expression = np.random.default_rng(0), read_formula(text)
    low = random.normal(size=150) * 3
    high = low + np.where(np.arange(150) % 3, 10.0 ** random.uniform(-12, 0.7, 150), 0)
    [w] = expression.free_symbols
    with np.errstate(all="ignore"):
        [bounds] = IntervalOps().evaluate([stabilise(expression)], {w: Interval(low, high)})
    true = sympy.lambdify(w, expression, "mpmath")
    with mpmath.workdps(60):
        for x in (low, high, np.clip(low + random.uniform(size=150) * (high - low), low, high)):
            assert all(
                a <= true(mpmath.mpf(point)) <= b for a, point, b in zip(bounds.low, x, bounds.high, strict=True)
            )
    assert np.median((bounds.high - bounds.low)[::3] / abs(bounds.high[::3])) < 1e-12


def test_all_in_the_box_and_no_claim_beyond_it():
    found = fixed_points(Loss("-cos(w)"), (0, 10))
    assert found.complete and "in the box" in str(found)
    assert sorted(point.weights[0] for point in found) == pytest.approx(np.pi * np.arange(4))
    assert all(abs(mpmath.sin(point.weights[0])) <= point.radius < 1e-13 for point in found)
    assert {point.evidence for point in found} == {"certified"}
    assert not fixed_points(Loss("-cos(w)")).complete


def test_a_sum_of_exponentials():
    found = fixed_points(MUELLER_BROWN, [(-1.5, 1.2), (-0.5, 2)])
    assert found.complete
    assert [point.kind for point in found] == ["minimum"] * 3 + ["saddle"] * 2
    assert [point.loss for point in found] == pytest.approx([-146.70, -108.17, -80.77, -72.25, -40.66], abs=0.01)


def test_four_weights():
    loss = Network([1, 1, 1], ["tanh", "identity"]).loss(
        Dataset([-1, 0, 1, 2], [0.2, -0.5, 0.4, 0.9]), penalty=L2(0.02)
    )
    found, searched = fixed_points(loss, (-2, 2)), fixed_points(loss)
    assert found.complete
    assert {round(point.loss, 10) for point in found} == {round(float(point.loss), 10) for point in searched}


@given(st.lists(st.integers(-9, 9), min_size=3, max_size=3), st.integers(1, 6))
def test_random_waves_against_a_fine_scan(sizes, frequency):
    loss = Loss(
        f"{sizes[0]}*sin({frequency}*w + 0.3) + {sizes[1]}*exp(-(w - 1)^2) + {sizes[2]}*atan(2*w) + cos(w/3 + 1)"
    )
    grid = np.linspace(-4, 4, 20_001)
    changes = np.flatnonzero(np.diff(loss.gradient(grid[:, None])[:, 0] > 0))
    roots = [brentq(lambda w: loss.gradient([w])[0], grid[i], grid[i + 1], xtol=1e-14) for i in changes]
    found = fixed_points(loss, (-4, 4))
    assert found.complete
    assert sorted(point.weights[0] for point in found) == pytest.approx(roots, abs=1e-10)


def test_two_points_closer_than_a_search_can_tell():
    found = fixed_points(Loss("sin(w) - 0.999999999999*w"), (-1, 1))
    assert found.complete
    assert [point.weights[0] for point in found] == pytest.approx([-(2e-12**0.5), 2e-12**0.5], rel=1e-3)


def test_a_plateau_is_proved_empty_and_so_is_the_outside_of_a_domain():
    assert fixed_points(Loss("(tanh(w) - 1/2)^2 + atan(w)*exp(-w^2)"), (3, 25)).points == ()
    assert fixed_points(Loss("(tanh(w) - 1/2)^2 + atan(w)*exp(-w^2)"), (3, 25)).complete
    found = fixed_points(Loss("x*log(x) + cos(x)"), (-1, 5))
    assert (len(found), found.complete) == (1, True)


@pytest.mark.parametrize(
    ("text", "hidden"), [("sin(x)^4 + sin(y)^2", [0, 0]), ("(tanh(x*y) - 1/2)^2", [1, np.arctanh(0.5)])]
)
def test_what_cannot_be_decided_comes_back_as_boxes(text, hidden):
    found = fixed_points(Loss(text), (-1.2, 1.2), seconds=1)
    assert not found.complete
    assert any(contains(box, np.array(hidden)) for box in found.undecided)
    assert found[0].kind == "minimum"


def test_kinks_get_no_proof():
    found = fixed_points(Loss("abs(w) + cos(3*w)"), (-2, 2))
    assert not found.complete and "kinks" in found.notes[-1]


def test_a_safe_step_is_safe_where_the_local_bound_is_not():
    loss = Network([1, 1], "tanh", bias=False).loss(gate("not", targets=(-0.9, 0.9)))
    result, grid = safe_step(loss, (-5, 5)), np.linspace(-5, 5, 10_001)[:, None]
    sharpest = loss.hessian_at(grid).max()
    assert sharpest <= result.sharpness < 1.01 * sharpest
    assert (sweep(Training(loss, Euler()), grid, 0.999 * result.max_dt, steps=1).loss <= loss.value(grid)).all()
    assert simulate(Training(loss, Euler()), [0], 10, steps=1000).outcome == "undecided"
    assert simulate(Training(loss, Euler()), [0], 0.9 * result.max_dt, steps=1000).outcome == "converged"


def test_a_safe_step_holds_even_when_time_is_short():
    points = np.random.default_rng(1).choice([-1.0, -0.4, 0.3, 1.0], (5000, 9))
    assert XOR.eigenvalues_at(points).max() <= safe_step(XOR, (-1, 1), seconds=0.1).sharpness < 100
    with pytest.raises(ValueError, match="kinks"):
        safe_step(Loss("abs(w)"), (-1, 1))


@pytest.mark.parametrize(
    ("formula", "box"), [("atan2(y, x)", [(-2, -1), (-1, 1)]), ("atan(tan(x))", (1, 2)), ("x^2 + atan2(0, x)", (-1, 1))]
)
def test_no_step_is_safe_across_a_jump(formula, box):
    assert safe_step(Loss(formula), box, seconds=0.2).max_dt == 0


def test_an_angle_is_proved_only_away_from_its_cut():
    assert safe_step(Loss("atan2(y, x)"), [(1, 2), (-1, 1)], seconds=0.5).max_dt > 1
    for angle in (-2, 0, 2):
        found = fixed_points(Loss(f"(atan2(y, x) - ({angle}))^2 + (x^2 + y^2 - 1)^2"), _around(angle))
        assert found.complete and np.allclose([p.weights for p in found], [[np.cos(angle), np.sin(angle)]])
    on_cut = fixed_points(Loss("atan2(y, x) + (x + 1)^2 + y^2 + y"), _around(np.pi), seconds=0.5)
    assert not on_cut.complete and all(point.evidence != "certified" for point in on_cut)


def _around(angle):
    return [(middle - 0.2, middle + 0.2) for middle in (np.cos(angle), np.sin(angle))]
