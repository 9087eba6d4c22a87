"""Kinds that the Hessian does not decide."""

import numpy as np
import pytest
import sympy

from dynamics import Training, fixed_points, manifold, simulate, stability
from dynamics.equilibria.local.describe import describe
from dynamics.equilibria.local.numerical import numerical_point
from integrators import BackwardEuler, Euler, Newton
from symbolic import L1, Dataset, Loss, Network, gate


def at(points, place):
    [point] = [p for p in points if p.weights == place]
    return point


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("m*x^3 + y^2", "saddle"),
        ("x^2 - m^2*y^4", "saddle"),
        ("m*x^3 + x^4 + y^2", "saddle"),
        ("x^2 + (m + 2)*y^4", "conditional"),
        ("x^2 + m*y^20", "conditional"),
        ("x^2 + 2*x*y^2 + (m^2 + 1/2)*y^4", "conditional"),
        ("x^2 + m*sin(y)^3", "conditional"),
        ("m*x^4 - 3*x^2*y^2 + y^4", "conditional"),
    ],
)
def test_a_parameter_beyond_the_hessian_decides_the_kind(formula, kind):
    loss = Loss(formula, weights=["x", "y"])
    point = describe(loss, [0, 0])
    assert point.kind == kind
    assert not point.dimension
    assert stability(Training(loss, Euler()), point).max_dt is None


def test_a_kind_that_holds_for_all_parameters_is_kept():
    [point] = fixed_points(Loss("x^2 + (m^2 + 1)*y^4", weights=["x", "y"]))
    assert (point.kind, point.dimension, point.condition) == ("minimum", 0, sympy.true)
    curve = describe(Loss("(x*y - m)^2", weights=["x", "y"]), [1, "m"])
    assert (curve.kind, curve.dimension) == ("minimum", 1)


@pytest.mark.parametrize(
    ("formula", "box", "place", "kind"),
    [
        ("x - sin(x)", [(1, 7)], 2 * np.pi, "saddle"),
        ("sin(x)^3", [(1, 7)], np.pi, "saddle"),
        ("(x - pi)^3", None, np.pi, "saddle"),
        ("(x - pi)^4", None, np.pi, "minimum"),
        ("(x^2 - sqrt(2))^3", None, 2**0.25, "saddle"),
        ("(x - sqrt(2))^3 + y^2", None, 2**0.5, "saddle"),
    ],
)
def test_a_numerical_flat_point_is_one_row_without_a_bound(formula, box, place, kind):
    loss = Loss(formula)
    [point] = [p for p in fixed_points(loss, box, seconds=1) if abs(p.weights[0] - place) < 1e-3]
    assert (point.kind, point.eigenvalues[0]) == (kind, 0)
    assert stability(Training(loss, Euler()), point).max_dt is None


def test_a_flat_activation_makes_no_false_minima():
    points = fixed_points(Network([1, 1], "r + sin(r)").loss(gate("not")))
    assert {p.kind for p in points if p.loss > 1e-9} <= {"saddle", "degenerate"}


def test_a_small_true_eigenvalue_keeps_its_sign():
    point = numerical_point(Loss("(x - pi)^3 - 3*x/10^10"), np.array([np.pi + 1e-5]))
    assert (point.kind, point.eigenvalues[0]) == ("minimum", pytest.approx(6e-5))


@pytest.mark.parametrize(
    ("formula", "place"),
    [("(x - 10^6)^3 + (x - 10^6)^4", (10**6,)), ("x^4 - x^3/10^7", (0,)), ("x^2 + 10^(-6)*y^3 + y^4", (0, 0))],
)
def test_an_exact_inflection_is_a_saddle_at_any_scale(formula, place):
    assert at(fixed_points(Loss(formula)), place).kind == "saddle"


@pytest.mark.parametrize("formula", ["x^2*exp(y)", "x^2*logistic(y)", "x^2*exp(-y^2)"])
def test_a_line_of_minima_holds_no_saddle(formula):
    assert [p.title for p in fixed_points(Loss(formula))] == ["curve of minima"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("formula", "place"), [("x^1.5", [0]), ("x^(4/3)", [0]), ("x*sqrt(x) + (y - 1)^2", [0, 1])])
def test_the_edge_of_the_domain_has_no_hessian(formula, place):
    [point] = fixed_points(Loss(formula))
    assert point.on_kink
    assert np.array(point.weights, dtype=float) == pytest.approx(place, abs=1e-9)


@pytest.mark.parametrize("formula", ["sqrt(w) + w^2", "w^1.5 + w", "sqrt(x) + x^2 + y^2"])
def test_the_edge_of_the_domain_is_no_fixed_point_while_the_loss_slopes(formula):
    loss = Loss(formula)
    assert simulate(Training(loss, Newton(descend=True)), [0.5] * loss.size, 1, steps=120).outcome != "converged"
    assert not fixed_points(loss)


def test_a_point_where_the_loss_jumps_is_no_minimum():
    points = fixed_points(Loss("atan2(y, x) + (x + 1)^2 + y^2 + y"))
    assert not [p for p in points if p.kind == "minimum" and abs(float(p.weights[1])) < 1e-9]


def test_a_bound_holds_only_where_its_point_exists():
    loss = Loss("a*x - log(x)", ["x"])
    valid_if = stability(Training(loss, Euler()), fixed_points(loss)[0]).valid_if
    assert [bool(valid_if.subs(loss.parameters[0], a)) for a in (-1, 1)] == [False, True]


@pytest.mark.filterwarnings("error")
def test_a_sharpness_that_underflows_is_not_attained():
    loss = Loss("x^2*exp(y)")
    curve = manifold(loss, fixed_points(loss)[0])
    assert curve.least_sharpness < 1e-9
    assert not curve.attained


def test_the_sharpness_along_a_set_is_evaluated():
    loss = Loss("x^2*(1 + (y - 1)^2*(y - 6)^2 - y/7)")
    assert str(manifold(loss, fixed_points(loss)[0]).sharpness).endswith("+ 74")


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_the_lasso_is_soft_thresholding_at_any_scale(scale):
    data = Dataset(gate("and").inputs, scale * np.array([1800, 2200, 7800, 8200]))
    loss = Network([2, 1]).loss(data, penalty=L1(500 * scale))
    [point] = fixed_points(loss)
    assert point.on_kink and np.array(point.weights, float) / scale == pytest.approx([2500, 0, 4500])
    assert simulate(Training(loss, BackwardEuler()), [1, 1, 1], 0.5, steps=50).outcome != "diverged"
    assert numerical_point(loss, scale * np.array([2500, 2e-7, 4500])).weights[1] < 1e-6 * scale


@pytest.mark.parametrize(
    ("formula", "place"),
    [("(x - 1)^2/2 + 2*abs(x)", [0]), ("abs(x - 1) + x^2/4", [1]), ("abs(x - y) + (x - 1)^2/8 + y^2/8", [0.5, 0.5])],
)
def test_a_strict_minimum_on_a_kink_is_called_one(formula, place):
    [point] = fixed_points(Loss(formula))
    assert (point.kind, point.on_kink) == ("minimum", True)
    assert np.array(point.weights, float) == pytest.approx(place, abs=1e-8)


@pytest.mark.parametrize("formula", ["abs(x) - y^2 + 1", "abs(x) + y^3 + 1", "1 - abs(x)"])
def test_other_points_on_kinks_are_not(formula):
    assert "minimum" not in [point.kind for point in fixed_points(Loss(formula))]


@pytest.mark.parametrize("formula", ["-exp(-(x - 40)^2)", "(x - 1000)^2*exp(-(x - 1000)^2)"])
def test_underflow_makes_no_fixed_point(formula):
    loss = Loss(formula)
    assert simulate(Training(loss, Euler()), [0], 0.1, steps=10).outcome == "undecided"
    assert all(point.weights[0] > 30 and not point.dimension for point in fixed_points(loss))


def test_a_parameter_may_scale_an_exponent():
    loss = Loss("(1 - exp(-a*r))^2", ["r"])
    [point] = fixed_points(loss)
    assert point.weights == (0,) and stability(Training(loss, Euler()), point).max_dt == loss.parameters[0] ** -2


@pytest.mark.parametrize(
    "formula",
    [
        "2*(y/2 + x)^3 + sqrt(y) + 2*atan(3 - y^2)",
        "softplus(y - 2)/10 + 2*relu(y^2 + 1/2) - 2*(x*y)^2",
        "exp(-(x + y)^2)/10 + 0.1/(2 - y^2)",
    ],
)
def test_the_far_floor_of_a_sloping_valley_is_no_set_of_minima(formula):
    points = fixed_points(Loss(formula))
    assert points and all(max(map(abs, point.weights)) < 10 for point in points)


def test_a_clear_minimum_is_found_far_from_the_starts():
    [point] = fixed_points(Loss("(x - 50000)^2 + atan(x - 50000)^2"))
    assert point.kind == "minimum" and float(point.weights[0]) == pytest.approx(50_000)
