"""Manifolds, escapes, linear regions, invariants, and what is learned."""

import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp

from dynamics import (
    Training,
    conserved,
    dt,
    escapes,
    fixed_points,
    learning,
    linear_region,
    manifold,
    simulate,
    solution_regions,
    stability,
    sweep,
)
from integrators import DOP853, RK4, BackwardEuler, Euler
from symbolic import L2, Dataset, Loss, Network, gate
from tests.problems import GATE_CASES, PRODUCT, XOR, case_loss, starts

CLAMPED = Network([2, 2, 1], ["clamp", "identity"]).loss(gate("xor"))
RELU = Network([2, 2, 1], ["relu", "identity"]).loss(gate("xor"))
a, b = PRODUCT.weights
t = sympy.Symbol("t", positive=True)


def test_a_curve_of_minima():
    curve = manifold(PRODUCT, fixed_points(PRODUCT)[0])
    assert abs(curve.tangent @ [1, -1]) == pytest.approx([2**0.5])
    assert abs(curve.transverse @ [1, 1]) == pytest.approx([2**0.5])
    assert (curve.sharpness, curve.least_sharpness, curve.attained) == (a**2 + b**2, pytest.approx(2), True)
    assert curve.stable_part(Euler(), 0.5) == (a**2 + b**2 < 4)
    assert curve.stable_part(BackwardEuler(), 0.5) == sympy.true


def test_the_flattest_point_is_found_from_afar():
    loss = Loss("(a*exp(b) - 3)^2/2")
    curve = manifold(loss, stability(Training(loss, Euler()), [3 * np.exp(-2), 2]).point)
    assert curve.least_sharpness == pytest.approx(9, rel=1e-3)  # e^2b + 9, as b falls
    loss = Loss("(a*b - 3)^2/2")
    curve = manifold(loss, stability(Training(loss, Euler()), [6, 0.5]).point)
    assert curve.attained and curve.flattest == pytest.approx([3**0.5] * 2, abs=1e-3)


def test_no_xor_solution_is_stable_past_its_infimum():
    solutions = manifold(XOR, fixed_points(XOR)[0])
    assert (solutions.dimension, solutions.attained) == (5, False)
    assert solutions.least_sharpness == pytest.approx(-0.5 + (13 - 8 * 2**0.5) ** 0.5 / 2 + 2**0.5, rel=1e-6)
    assert XOR.value(solutions.flattest) < 1e-25


def test_the_closed_form_family_of_xor():
    def member(a, c):
        gap = 2 * np.tanh(c) + np.tanh(2 * a - c) - np.tanh(2 * a + c)
        return [a, a, c, a, a, -c, 2 / gap, -2 / gap, 1 - 4 * np.tanh(c) / gap]

    point = stability(Training(XOR, Euler()), member(3, np.arctanh(2**0.75 / 2))).point
    assert (point.kind, point.dimension, point.sharpness) == ("minimum", 5, pytest.approx(1.563608074057503))


def test_growth_laws():
    [tanh] = escapes(Network([1, 1], "tanh", bias=False).loss(gate("not")))
    [logistic] = escapes(Network([1, 1], "logistic").loss(gate("not", encoding=(0, 1))))
    [power] = escapes(Loss("1/(1 + w^2)"), [1])
    assert (tanh.direction, tanh.loss) == ((-1,), 0)
    for escape, laws in (
        (tanh, [-sympy.log(32 * t) / 4]),
        (logistic, [-sympy.log(t / 6**0.5), sympy.log(t / 3) / 2]),
        (power, [(8 * t) ** 0.25]),
    ):
        for time in (1e6, 1e12):
            assert [float(x.subs(t, time)) for x in escape.law] == pytest.approx(
                [float(x.subs(t, time)) for x in laws], rel=1e-3
            )


def test_the_time_to_reach_a_weight_behind_tanh():
    w = -3.0
    time = -3 * w / 8 - np.exp(2 * w) / 16 - 5 / 32 + 3 * np.exp(-2 * w) / 16 + np.exp(-4 * w) / 32
    run = simulate(Training(Network([1, 1], "tanh", bias=False).loss(gate("not")), DOP853()), [0], time=time)
    assert run.weights == pytest.approx([w], rel=1e-8)
    assert run.loss == pytest.approx(1 / (16 * time), rel=0.05)


def test_the_plateaus_of_xor():
    quarter, third = escapes(XOR)
    assert (quarter.loss, third.loss) == pytest.approx((1 / 4, 1 / 3), abs=1e-3)
    assert quarter.share > 10 * third.share
    # SciPy agrees that the flow lingers on the first, and then leaves it.
    lingering = starts(40)[sweep(Training(XOR, DOP853()), starts(40), time=1e3).loss > 0.2][:3]
    ends = [
        solve_ivp(lambda _, w: -XOR.gradient(w), (0, 1e9), w, "LSODA", rtol=1e-8, atol=1e-10).y[:, -1]
        for w in lingering
    ]
    assert quarter.leaving > 0.5 and XOR.value(ends).min() < 1e-12


@pytest.mark.parametrize("text", ["log(1 + exp(-w)) + 1e-7*w^2", "tanh(w - 2)^6", "-log(1 + w^2)", "cos(w)"])
def test_slow_convergence_and_a_bottomless_loss_are_no_escape(text):
    assert escapes(Loss(text), [[0.5], [1]]) == ()


@pytest.mark.parametrize(("name", "dimension"), [("saturated", 6), ("partly_linear", 5), ("local_minimum_quarter", 6)])
def test_the_exact_set_in_a_linear_region(name, dimension):
    case = GATE_CASES["xor_221_clamp_" + name]
    weights = [sympy.Rational(w) for w in case["fixed_point"]]
    region, at = linear_region(CLAMPED, weights), dict(zip(CLAMPED.weights, weights, strict=True))
    assert (region.dimension, region.loss) == (dimension, sympy.Rational(case["loss"]))
    assert not any(zero.xreplace(at) for zero in region.equations)
    assert all(gap.xreplace(at) > 0 for gap in region.inequalities)


def test_a_regions_inequalities_are_where_its_family_holds():
    region = linear_region(CLAMPED, [1, 1, 0.5, 1, 1, -0.5, 2, -2, -1])
    for size, c in np.random.default_rng(0).uniform(0.05, 2, (40, 2)):
        at = dict(zip(CLAMPED.weights, [size, size, c, size, size, -c, 1 / c, -1 / c, -1], strict=True))
        assert all(abs(zero.xreplace(at)) < 1e-12 for zero in region.equations)
        assert all(gap.xreplace(at) > 0 for gap in region.inequalities) == (c < 1 and 2 * size > c + 1)


def test_trained_solutions_lie_in_the_listed_regions():
    regions = solution_regions(RELU)
    assert all(RELU.expr.xreplace(dict(zip(RELU.weights, region.weights, strict=True))) == 0 for region in regions)

    def sums(w):
        return np.reshape(w[:6], (2, 3)) @ np.column_stack([gate("xor").inputs, np.ones(4)]).T

    def pattern(w):
        return tuple(sorted((*row, v > 0) for row, v in zip((sums(w) > 0).tolist(), w[6:8], strict=True)))

    runs = sweep(Training(RELU, Euler()), starts(2000), 0.05, steps=4000)
    reached = {pattern(w) for w in runs.weights[runs.loss < 1e-25] if abs(sums(w)).min() > 1e-6}  # some end on kinks
    assert len(reached) > 20
    assert reached <= {pattern(np.array(region.weights, dtype=float)) for region in regions}
    assert len(solution_regions(Network([2, 1, 1], ["relu", "identity"]).loss(gate("xor")))) == 0


def test_the_balance_of_a_product_and_its_drift():
    [balance] = conserved(PRODUCT)
    assert balance.expr == a**2 - b**2
    assert sympy.expand(balance.drift(Training(PRODUCT, Euler())) + dt**2 * (a * b - 1) ** 2 * balance.expr) == 0
    assert balance.along(simulate(Training(PRODUCT, Euler()), [2, 1], 0.1, steps=2000))[-1] == pytest.approx(
        2.9575838118
    )
    flow = simulate(Training(PRODUCT, DOP853()), [2, 1], time=50)
    assert flow.weights == pytest.approx([1.8173540210239707, 0.5502505227003375], abs=1e-8)
    with pytest.raises(ValueError, match="not explicit"):
        balance.drift(Training(PRODUCT, BackwardEuler()))


def test_the_balancedness_of_linear_layers():
    loss = Network([2, 2, 1]).loss(gate("xor"))
    w = sympy.Matrix(loss.weights)
    rows, outgoing = w[:6, 0].reshape(2, 3), w[6:8, 0]
    assert {x.expr for x in conserved(loss)} == set(rows * rows.T - outgoing * outgoing.T)
    p, q = (sympy.Matrix(2, 2, sympy.symbols(f"{name}1:5")) for name in "pq")
    factorised = Loss(sum(x**2 for x in p * q.T - sympy.Matrix([[1, 2], [3, 5]])) / 2)
    assert {x.expr for x in conserved(factorised)} == set(p.T * p - q.T * q)


@pytest.mark.parametrize(
    ("loss", "count"),
    [
        (RELU, 2),
        (XOR, 0),
        (Network([2, 2, 1]).loss(gate("xor"), penalty=L2(0.1)), 0),
        (Loss("(a*b - s)^2", "a b"), 1),
        (Loss("(a*b - 1)^2 + 1e-13*a^2"), 0),
        (Network([2, 1]).loss(Dataset([[1, 2]], [1])), 2),
        (
            Network([2, 3, 3], ["leaky_relu", "softmax"]).loss(
                Dataset(starts(30, 2), np.eye(3)[np.arange(30) % 3]), "cross_entropy"
            ),
            7,
        ),
    ],
    ids=str,
)
def test_invariants_stay_constant_along_runs(loss, count):
    found = conserved(loss)
    run = simulate(
        Training(loss, RK4()), starts(1, loss.size)[0], 1e-3, steps=300, params=dict.fromkeys(loss.parameters, 2)
    )
    assert len(found) == count
    assert all(np.ptp(invariant.along(run)) < 1e-5 for invariant in found)


@pytest.mark.parametrize(
    "case",
    [case for case in GATE_CASES.values() if "correct_count" in case and len(case["inputs"]) > 1],
    ids=lambda case: case["id"],
)
def test_right_wrong_and_tied_rows(case):
    result = learning(case_loss(case), [sympy.sympify(w) for w in case["fixed_point"]])
    falses = [sympy.Rational(target) < result.threshold for target in case["targets"]]
    assert result.answers.count("tied") == case["outputs_on_threshold"]
    assert (
        sum(bool(x == "right" or (x == "tied" and false)) for x, false in zip(result.answers, falses, strict=True))
        == case["correct_count"]
    )
    assert result.separable == ("xor" not in case["id"] and "xnor" not in case["id"])


def test_separable_is_not_learned():
    loss = Network([4, 1]).loss(gate("and", 4))
    result = learning(loss, fixed_points(loss)[0])
    assert (result.answers[-1], result.learned, result.evidence) == ("wrong", False, "exact")
    assert learning(loss, result.plane).learned


@pytest.mark.parametrize("formula", ["exp(-x) + 10^(-13)*x^2", "exp(-x) + 10^(-20)*x^2 + (y - 1)^2"])
def test_a_slow_approach_to_a_far_minimum_is_no_escape(formula):
    assert fixed_points(Loss(formula)).escapes == ()


def test_escapes_print_as_sentences():
    found = escapes(Loss("exp(-w)"), [0])
    assert repr(found) == str(found[0])
    assert repr(escapes(Loss("w^2"), [1])) == "No run was seen to head for infinity."


def test_a_region_lists_no_bound_that_another_implies():
    loss = Network([2, 2, 1], ["clamp", "identity"]).loss(gate("xor"))
    saturated = linear_region(loss, [2, 2, 2, 2, 2, -2, 1, -1, -1])
    assert [gap.as_coeff_Add()[0] for gap in saturated.inequalities] == [-1] * 8
