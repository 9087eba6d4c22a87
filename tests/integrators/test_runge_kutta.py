import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp

from dynamics import Training, dt, simulate, stability, sweep
from integrators import (
    DOP853,
    RK3,
    RK4,
    RKC,
    SDIRK,
    AdaptiveSDIRK,
    BackwardEuler,
    DormandPrince,
    Euler,
    Heun,
    ImplicitMidpoint,
    Midpoint,
    RungeKutta,
    Tableau,
    Trapezoid,
)
from symbolic import Loss
from tests.problems import AND, DOUBLE_WELL, PRODUCT, XOR, assert_is_the_bound, equal, starts

RALSTON = RungeKutta(Tableau([[], ["2/3"]], [0.25, 0.75]), "Ralston")
BOWL = Loss("w^2/2")
ADAPTIVE = [DormandPrince(), DOP853(), AdaptiveSDIRK()]
z = sympy.Symbol("z")


def scipy_flow(loss, start, time):
    return solve_ivp(lambda _, w: -loss.gradient(w), (0, time), start, "DOP853", rtol=1e-13, atol=1e-14).y[:, -1]


@pytest.mark.parametrize(
    ("method", "order", "steps"),
    [
        *[(method, 1, 256) for method in (Euler(), BackwardEuler(), RKC(4))],
        *[(method, 2, 128) for method in (Heun(), Midpoint(), RALSTON, ImplicitMidpoint(), Trapezoid())],
        (RK3(), 3, 128),
        (RK4(), 4, 128),
        (SDIRK(), 4, 64),
        (DormandPrince().fixed, 5, 128),
    ],
    ids=str,
)
def test_observed_order(method, order, steps):
    exact = (1 + (1 / 0.1**2 - 1) * np.exp(-2 * 4)) ** -0.5
    runs = sweep(Training(DOUBLE_WELL, method), [0.1], 4 / np.array([steps, 2 * steps]), time=4)
    coarse, fine = abs(runs.weights[:, 0] - exact)
    assert method.order == order
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.1)


def test_orders_of_decimal_and_irrational_tableaux():
    assert DOP853().order == 8
    assert Tableau([[], [0.5], [-1, 2]], [0.166667, 0.666667, 0.166667]).order == 3
    gamma = 1 - 1 / sympy.sqrt(2)
    method = RungeKutta(Tableau([[gamma], [1 - gamma, gamma]], [1 - gamma, gamma]))
    assert method.order == 2
    assert stability(Training(BOWL, method), [0]).max_dt == sympy.oo


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [([[]], [2], "add up"), ([[0, 1], [1]], [0.5, 0.5], "above its diagonal"), ([[]], [0.5, 0.5], "one row")],
)
def test_bad_tableaux(a, b, message):
    with pytest.raises(ValueError, match=message):
        Tableau(a, b)


@pytest.mark.parametrize(
    ("method", "bound"),
    [
        *[(method, 2) for method in (Euler(), Heun(), Midpoint(), RALSTON)],
        (RK3(), 2.5127453266),
        (RK4(), 2.785293563405282),
        (DormandPrince().fixed, 3.306567892634947),
        (RKC(2, 0), 8),
        (RKC(3, 0), 18),
        (RKC(5, 0), 50),
        (RKC(5), 48.462411951),
    ],
    ids=str,
)
def test_real_axis_limits(method, bound):
    training = Training(BOWL, method)
    result = stability(training, [0])
    assert float(result.max_dt) == pytest.approx(bound, rel=1e-10)
    assert equal(result.multipliers[0], method.tableau.stability_function(-dt))
    assert_is_the_bound(training, [0], result.max_dt, margin=0.003)


def test_multipliers_on_the_and_gate():
    def at(method):
        return stability(Training(AND, method), [0.5, 0.5, -0.5])

    x = sympy.Symbol("x")
    assert at(RK4()).max_dt == 2 * sympy.CRootOf(x**3 - 2 * x**2 + 3 * x - 3, 0)
    assert at(RK4()).multipliers == (dt**4 / 24 - dt**3 / 6 + dt**2 / 2 - dt + 1,) * 3
    assert at(BackwardEuler()).multipliers == (1 / (dt + 1),) * 3
    assert equal(at(ImplicitMidpoint()).multipliers[0], (2 - dt) / (dt + 2))
    assert DormandPrince.tableau.stability_function(z) == sum(z**k / sympy.factorial(k) for k in range(6)) + z**6 / 600
    assert sympy.limit(SDIRK.tableau.stability_function(z), z, sympy.oo) == 0


@pytest.mark.parametrize("method", [BackwardEuler(), ImplicitMidpoint(), Trapezoid(), SDIRK()], ids=str)
def test_implicit_methods_have_no_bound_at_a_minimum(method):
    assert stability(Training(AND, method), [0.5, 0.5, -0.5]).max_dt == sympy.oo
    assert simulate(Training(AND, method), [3, 1, 2], 500, steps=3000).outcome == "converged"


def test_the_implicit_step_takes_the_root_that_is_continuous_in_dt():
    assert simulate(Training(DOUBLE_WELL, BackwardEuler()), [0.3], 3, steps=1).weights == pytest.approx([0.88312033082])


def test_the_implicit_step_is_solved_from_every_start():
    before = starts(512)
    after = sweep(Training(XOR, BackwardEuler()), before, 10, steps=1)
    assert "failed" not in after.counts
    assert after.weights == pytest.approx(before - 10 * XOR.gradient(after.weights), abs=1e-10)


@pytest.mark.parametrize("method", ADAPTIVE, ids=str)
class TestAdaptive:
    def test_matches_scipy(self, method):
        points = starts(3)
        runs = sweep(Training(XOR, method), points, time=20)
        assert runs.weights == pytest.approx(np.array([scipy_flow(XOR, w, 20) for w in points]), abs=1e-7)
        assert (runs.time == 20).all()

    def test_follows_a_tiny_start(self, method):
        assert simulate(Training(DOUBLE_WELL, method), [1e-8], time=100).weights == pytest.approx([1])
        for size in (1e-9, 1e-30):
            half_time = np.log(1 / size**2 - 1) / 2
            assert simulate(Training(PRODUCT, method), [size, size], time=half_time).weights.prod() == pytest.approx(
                0.5, rel=1e-5
            )

    def test_the_sigmoid_of_a_two_layer_linear_network(self, method):
        products = [
            simulate(Training(Loss("(3 - a*b)^2/2"), method), [1e-3, 1e-3], time=t).weights.prod() for t in (1, 2, 3)
        ]
        assert products == pytest.approx([0.00040337468363031546, 0.15437950800398745, 2.8689192954182765], rel=1e-7)

    @pytest.mark.parametrize(
        ("text", "start", "outcomes"),
        [("sqrt(w)", -1, {"failed"}), ("abs(w)", 1, {"failed"}), ("-w^4", 1, {"diverged"})],
    )
    def test_ends_with_a_named_outcome(self, method, text, start, outcomes):
        assert simulate(Training(Loss(text), method), [start], time=5).outcome in outcomes


def test_a_stiff_flow_to_a_very_long_time():
    run = simulate(Training(Loss("1e6*(a - b)^2 + log(1 + exp(-a))"), AdaptiveSDIRK()), [0, 1], time=1e12)
    assert run.weights == pytest.approx([np.log(1e12 / 2)] * 2, rel=1e-6)
    assert run.steps < 20_000
