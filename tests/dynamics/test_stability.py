import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from dynamics import Training, dt, fixed_points, simulate, stability, stability_map, stability_region
from integrators import RK4, BackwardEuler, Euler, Momentum, TwoGradient
from symbolic import Dataset, Loss, Network, gate
from tests.problems import (
    AND,
    DATA,
    DOUBLE_WELL,
    GATE_CASES,
    HIMMELBLAU,
    PRODUCT,
    XOR,
    all_equal,
    assert_is_the_bound,
    case_loss,
    case_network,
    equal,
    starts,
)

x = sympy.Symbol("x")


@pytest.mark.parametrize("case", GATE_CASES.values(), ids=GATE_CASES)
def test_reference_gates(case):
    training, weights = Training(case_loss(case), Euler()), [sympy.sympify(w) for w in case["fixed_point"]]
    result = stability(training, weights)
    assert result.evidence == "exact"
    assert equal(result.point.loss, case["loss"])
    assert all_equal(result.point.eigenvalues, case["hessian_eigenvalues"])
    assert all_equal(result.multipliers, [1 - dt * sympy.sympify(value) for value in case["hessian_eigenvalues"]])
    assert result.neutral == case["hessian_eigenvalues"].count("0")
    if "outputs" in case:
        outputs = case_network(case).outputs(weights, case["inputs"]).ravel()
        assert outputs == pytest.approx([float(sympy.Rational(y)) for y in case["outputs"]])
    if "dt_max" in case:
        assert equal(result.max_dt, case["dt_max"])
        assert result.stable_dt == sympy.Interval.open(0, result.max_dt)
        assert_is_the_bound(training, weights, result.max_dt)


def test_symbolic_data():
    result = stability(Training(Network([1, 1], bias=False).loss(Dataset([[x]], [[-x]])), Euler()), [-1])
    limit = sympy.sqrt(2 / dt)
    assert result.multipliers == (1 - dt * x**2,)
    assert result.max_dt.subs(x, 2) == sympy.S.Half
    assert result.stable_range("x") == sympy.Interval.open(-limit, 0) | sympy.Interval.open(0, limit)
    assert result.stable_range(x, dt=0.5) == sympy.Interval.open(-2, 0) | sympy.Interval.open(0, 2)
    with pytest.raises(ValueError, match="needs numbers for x"):
        result.verdict(1)


def test_the_range_of_an_input_behind_square_roots():
    loss = Network([1, 1]).loss(Dataset([0, x], [0, 0]))
    stable = stability(Training(loss, Euler()), [0, 0]).stable_range("x", dt=1)
    for value in (-1.7, -1.6, 0, 0.1, 1.4, 1.5, 3):
        eigenvalues = np.linalg.eigvalsh(loss.hessian_at([0, 0], {x: value}))
        assert (value in stable) == (eigenvalues[0] > 0 and eigenvalues[1] < 2)


def test_a_point_that_moves_with_the_parameter():
    loss = Loss("(w^2 - mu)^2/4", ["w"])
    point = next(p for p in fixed_points(loss) if p.kind == "minimum")
    assert stability(Training(loss, Euler()), point).stable_range("mu") == sympy.Interval.open(0, 1 / dt)
    assert stability(Training(loss, Euler()), point, params={"mu": 4}).max_dt == sympy.Rational(1, 4)
    assert float(stability(Training(loss, RK4()), point).stable_range("mu", 1).end) == pytest.approx(
        2.785293563405282 / 2
    )


def test_one_sample_needs_the_whole_jacobian():
    loss = Network([2, 1]).loss(Dataset([[1, 1]], [1]))
    [point] = fixed_points(loss)
    result = stability(Training(loss, Euler()), point)
    assert (result.multipliers, result.neutral, point.dimension) == ((1, 1, 1 - 3 * dt), 2, 2)
    assert (result.max_dt, result.fastest_dt) == (sympy.Rational(2, 3), pytest.approx(1 / 3))
    assert result.verdict(sympy.Rational(1, 3)) == "superstable"
    assert_is_the_bound(Training(loss, Euler()), point, result.max_dt)


@pytest.mark.parametrize(
    ("size", "verdict", "alternates"),
    [(0.5, "sink", False), (1, "superstable", False), (1.5, "sink", True), (2, "marginal", True), (3, "source", True)],
)
def test_verdicts(size, verdict, alternates):
    result = stability(Training(AND, Euler()), [0.5, 0.5, -0.5])
    assert (result.verdict(size), result.alternates(size)) == (verdict, alternates)


def test_saddles_and_maxima():
    saddle = stability(Training(PRODUCT, Euler()), [0, 0])
    assert (saddle.stable_dt, saddle.max_dt, saddle.verdict(0.5)) == (sympy.EmptySet, None, "saddle")
    assert stability(Training(DOUBLE_WELL, Euler()), [0]).verdict(0.1) == "source"


def test_backward_euler_leaves_a_maximum_at_every_step_size():
    result = stability(Training(DOUBLE_WELL, BackwardEuler()), [0])
    assert (result.stable_dt, result.verdict(3)) == (sympy.EmptySet, "source")
    assert simulate(Training(DOUBLE_WELL, BackwardEuler()), [1e-6], 3, steps=30).weights == pytest.approx([1])


def test_a_saddle_that_the_hessian_misses():
    result = stability(Training(XOR, Euler()), [0] * 9)
    assert (result.point.kind, result.max_dt, result.linearised_max_dt, result.verdict(1)) == (
        "saddle",
        None,
        2,
        "saddle",
    )


def test_a_point_on_a_kink_has_no_bound():
    result = stability(
        Training(Network([2, 2, 1], ["clamp", "identity"]).loss(gate("xor")), Euler()), [1, 1, 1, 1, 1, -1, 1, -1, -1]
    )
    assert (result.point.on_kink, result.point.loss, result.multipliers, result.stable_dt) == (True, 0, None, None)


def test_a_point_that_is_not_fixed_is_refused_with_its_gradient():
    with pytest.raises(ValueError, match=r"not a fixed point: the gradient there is \(-0.5, -0.5, 0.5\)"):
        stability(Training(AND, Euler()), [0, 0, 0])
    with pytest.raises(ValueError, match="saturated"):
        stability(Training(Loss("(tanh(w) - 1/2)^2/2"), Euler()), [25])


def test_the_end_of_a_run_is_a_point():
    run = simulate(Training(PRODUCT, Euler()), [2, 1], 0.1, steps=500)
    result = stability(Training(PRODUCT, Euler()), run.weights)
    assert (result.evidence, result.neutral) == ("numerical", 1)
    assert float(result.max_dt) == pytest.approx(2 / (run.weights @ run.weights))


def test_the_bound_along_a_curve():
    a, b = PRODUCT.weights
    assert stability(Training(PRODUCT, Euler()), fixed_points(PRODUCT)[0]).max_dt_along == 2 / (a**2 + b**2)


def test_himmelblau_and_iris():
    bounds = [float(stability(Training(HIMMELBLAU, Euler()), p).max_dt) for p in fixed_points(HIMMELBLAU)[:4]]
    assert bounds == pytest.approx([0.014949290302, 0.024829276447, 0.024305981808, 0.018971928581])
    iris = Network([3, 1]).loss(Dataset.read(DATA / "iris.csv", "petal_width"))
    [point] = fixed_points(iris)
    assert float(stability(Training(iris, Euler()), point).max_dt) == pytest.approx(0.032985996427)
    assert_is_the_bound(Training(iris, Euler()), point, 0.032985996427)


@given(st.integers(0, 10_000), st.sampled_from([Euler(), RK4(), Momentum(0.5)]))
def test_the_bound_of_random_regressions(seed, method):
    loss = Network([2, 1]).loss(Dataset(np.round(starts(12, 2, seed), 1), np.round(starts(12, 1, seed + 1), 1)))
    [point] = fixed_points(loss)
    assert_is_the_bound(Training(loss, method), point, stability(Training(loss, method), point).max_dt)


def test_regions():
    region = stability_region(Training(AND, Euler()), [0.5, 0.5, -0.5], 1.5)
    assert region.radius == pytest.approx(abs(1 + region.real + 1j * region.imaginary[:, None]))
    assert region.spectrum.tolist() == [-1.5] * 3
    plane = stability_map(Training(AND, Momentum(x)), [0.5, 0.5, -0.5], "x")
    margin = plane.dt[:, None] - 2 * (1 + plane.values)
    assert ((plane.radius < 1) == (margin < 0))[abs(margin) > 1e-9].all()


@pytest.mark.parametrize(
    ("method", "step", "end"),
    [(Euler(), 1.5, "1/3"), (Euler(), 1, "1"), (Euler(), 0.5, "1"), (Euler(), 3, "0"), (Momentum(0.5), 2, "1/2")],
)
def test_a_range_at_a_given_step_is_in_numbers(method, step, end):
    result = stability(Training(Loss("x^2/2 + c*x*y + y^2/2", ["x", "y"]), method), [0, 0])
    assert result.stable_range("c", dt=step) == sympy.Interval.open(-sympy.Rational(end), sympy.Rational(end))


def test_a_range_that_stays_a_condition_has_the_step_put_in():
    values = stability(Training(Loss("exp(c)*x^2/2", ["x"]), Euler()), [0]).stable_range("c", dt=3)
    assert not values.has(dt)
    assert -0.41 in values and -0.4 not in values  # log(2/3) lies between


def test_a_bound_with_several_formulas_is_told_case_by_case():
    result = stability(Training(Loss("w^2/2"), TwoGradient(sympy.Symbol("eta"))), [0])
    assert "0 < Δt < 2/(1 - eta) if " in result.headline
    assert result.headline.endswith(", and for 0 < Δt < 1/eta if eta > 1/3")


def test_a_map_finds_heavy_balls_best_setting():
    rates = stability_map(Training(Loss("x^2/2 + 9*y^2/2"), Momentum(sympy.Symbol("beta"))), [0, 0], "beta")
    assert rates.fastest == pytest.approx((1 / 4, 1 / 4, 1 / 2), abs=0.015)  # the rate is (√κ - 1)/(√κ + 1)
    assert "fastest near beta = 0.2" in str(rates)
