import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from dynamics import fixed_points
from dynamics.algebra.budget import Undecided, within
from symbolic import L1, Dataset, Loss, Network, gate
from tests.problems import GATE_CASES, HIMMELBLAU, PRODUCT, XOR, all_equal, case_loss, equal, starts

SINGLE_LAYER = {name: case for name, case in GATE_CASES.items() if len(case["sizes"]) == 2}


def places(points):
    return np.array(sorted([float(w) for w in point.weights] for point in points))


@pytest.mark.parametrize("case", SINGLE_LAYER.values(), ids=SINGLE_LAYER)
def test_reference_gates(case):
    found = fixed_points(case_loss(case))
    [point] = found
    assert (found.complete, point.kind, point.dimension, point.evidence) == (True, "minimum", 0, "exact")
    assert all_equal(point.weights, case["fixed_point"])
    assert equal(point.loss, case["loss"])
    assert all_equal(point.eigenvalues, case["hessian_eigenvalues"])


def test_himmelblau():
    found = fixed_points(HIMMELBLAU)
    expected = [
        [-3.7793102534, -3.2831859913, 0.0, 0],
        [-3.0730257508, -0.0813530443, 104.0151629176, 1],
        [-2.805118087, 3.1313125183, 0.0, 0],
        [-0.2708445907, -0.9230385565, 181.6165215226, 2],
        [-0.1279613467, -1.9537149802, 178.3372392019, 1],
        [0.0866775046, 2.8842547012, 67.7191500875, 1],
        [3.0, 2.0, 0.0, 0],
        [3.3851541836, 0.0738518798, 13.3119262704, 1],
        [3.5844283403, -1.848126527, 0.0, 0],
    ]
    rows = sorted(
        [*map(float, p.weights), float(p.loss), ["minimum", "saddle", "maximum"].index(p.kind)] for p in found
    )
    assert found.complete
    assert np.array(rows) == pytest.approx(np.array(expected), abs=1e-8)
    assert not any(sympy.Tuple(*point.weights, point.loss).has(sympy.Float) for point in found)


@pytest.mark.parametrize("gradient", [[1, 0, -1, 0.1], [1, 0, -3, 1], [1, 0, 1, 1], [1, 0, 0, 0, -1, -1]])
def test_all_the_real_roots_and_no_others(gradient):
    w = sympy.Symbol("w")
    found = fixed_points(Loss(sympy.Poly(gradient, w).integrate().as_expr()))
    roots = np.roots(gradient)
    assert found.complete
    assert places(found).ravel() == pytest.approx(np.sort(roots[roots.imag == 0].real))


roots = st.lists(st.fractions(-3, 3, max_denominator=4), min_size=1, max_size=3, unique=True)


@given(roots, roots, st.integers(-2, 2), st.integers(-2, 2), st.integers(1, 5))
def test_planted_roots_are_found_and_no_others(first, second, shear, bend, complex_pair):
    x, y, u, v = sympy.symbols("x y u v")
    slopes = (sympy.prod(u - root for root in first) * (u**2 + complex_pair), sympy.prod(v - root for root in second))
    plain = sympy.integrate(slopes[0], u) + sympy.integrate(slopes[1], v)
    # An invertible change of variables hides the factors.
    hidden = sympy.expand(
        plain.subs(v, y + bend * u**2).subs(u, x + shear * y)
        if not bend or not shear
        else plain.subs({u: x + shear * y, v: y + bend * (x + shear * y)})
    )
    ys = {(a, b): b - bend * (a if bend and shear else a**2) for a in map(sympy.S, first) for b in map(sympy.S, second)}
    found = fixed_points(Loss(hidden, [x, y]), seconds=30)
    assert found.complete
    assert sorted(point.weights for point in found) == sorted((a - shear * y, y) for (a, _), y in ys.items())


def test_a_tiny_eigenvalue_is_not_zero():
    inputs = starts(2000, 2) * [1e5, 3e-5]
    [point] = found = fixed_points(Network([2, 1]).loss(Dataset(inputs, inputs @ [0, 0.0] + 3)))
    assert (found.complete, point.kind, point.dimension, point.weights) == (True, "minimum", 0, (0, 0, 3))
    assert point.eigenvalues[-1] / point.eigenvalues[0] > 1e19
    labels = starts(300, 1, seed=1) > 0
    [point] = fixed_points(Network([2, 1], "logistic").loss(Dataset(inputs[:300], labels), "cross_entropy"))
    assert (point.kind, point.dimension) == ("minimum", 0)
    assert point.eigenvalues[0] == pytest.approx(inputs[:300, 1].var() / 4, rel=0.05)


def test_two_linear_layers_collapse_to_one():
    loss = Network([2, 2, 1]).loss(gate("xor"))
    found, w = fixed_points(loss, seconds=0.2), loss.weights
    assert {(point.kind, point.loss) for point in found} == {("minimum", sympy.S.Half)}
    assert found[0].dimension == 6
    assert set(found[0].equations) == {
        w[0] * w[6] + w[3] * w[7],
        w[1] * w[6] + w[4] * w[7],
        w[2] * w[6] + w[5] * w[7] + w[8],
    }


def test_an_l1_minimum_on_its_kink():
    [point] = fixed_points(Network([3, 1], bias=False).loss(Dataset(np.eye(3), [2, 0.2, -1]), penalty=L1(0.1)))
    assert (point.kind, point.on_kink, point.eigenvalues) == ("minimum", True, None)
    assert point.weights == pytest.approx([1.7, 0, -0.7])  # soft thresholding


@pytest.mark.parametrize(
    ("inputs", "losses"), [(4, [0.0034263451898677065]), (8, [0.004820778943000876, 0.005915780012847815])]
)
def test_soft_and_with_many_inputs(inputs, losses):
    found = fixed_points(Network([inputs, 1], "tanh").loss(gate("and", inputs, targets=(-0.9, 0.9))))
    for loss in losses:
        assert any(point.kind == "minimum" and point.loss == pytest.approx(loss) for point in found)


def test_a_curve_and_the_saddle_beside_it():
    found, (a, b) = fixed_points(PRODUCT), PRODUCT.weights
    curve, saddle = found
    assert found.complete
    assert (curve.kind, curve.dimension, curve.equations, curve.eigenvalues_along) == (
        "minimum",
        1,
        (a * b - 1,),
        (a**2 + b**2,),
    )
    assert (saddle.kind, saddle.dimension, saddle.weights) == ("saddle", 0, (0, 0))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("w^4", [("minimum", 0)]),
        ("-w^6", [("maximum", 0)]),
        ("w^3", [("saddle", 0)]),
        ("(y - x^2)*(y - 2*x^2)", [("saddle", 0)]),
        ("x^3 - 3*x*y^2", [("saddle", 0)]),
        ("(x^2 + y^2)^2", [("minimum", 0)]),
        ("(x^2 + y^2 + 1)^2", [("minimum", 0)]),
        ("(x^2 + y^2 - 1)^2", [("maximum", 0), ("minimum", 1)]),
        ("x*y^2", [("maximum", 1), ("minimum", 1), ("saddle", 0)]),
        ("(x*y - 1)^4", [("minimum", 1), ("saddle", 0)]),
        ("(x^2 + y^2 + z^2 - 2)^2 + (z - 1)^2", [("maximum", 0), ("minimum", 1), ("saddle", 0), ("saddle", 0)]),
        ("(a*b*c - 1)^2", [("minimum", 2), ("saddle", 0), ("saddle", 1), ("saddle", 1), ("saddle", 1)]),
        ("x + y^2", []),
    ],
)
def test_degenerate_points_and_sets(text, rows):
    found = fixed_points(Loss(text))
    assert found.complete
    assert sorted((point.kind, point.dimension) for point in found) == rows


def test_parameters_stay_symbols():
    mu, w = sympy.symbols("mu w")
    found = {point.weights[0]: point for point in fixed_points(Loss((w**2 - mu) ** 2 / 4, [w]))}
    assert set(found) == {0, sympy.sqrt(mu), -sympy.sqrt(mu)}
    assert (found[sympy.sqrt(mu)].condition, found[sympy.sqrt(mu)].kind, found[0].kind) == (
        mu > 0,
        "minimum",
        "conditional",
    )
    assert [p.kind for p in fixed_points(Loss((w**2 - mu) ** 2 / 4, [w]), params={"mu": -1})] == ["minimum"]
    with pytest.raises(ValueError, match="params="):
        fixed_points(Loss("w^6 - w^2 + mu*w", ["w"]))


def test_saturation_is_not_a_fixed_point():
    [point] = fixed_points(Loss("(tanh(w) - 1/2)^2/2"))
    assert point.weights == (sympy.atanh(sympy.S.Half),)
    [point] = fixed_points(Network([2, 1], "tanh").loss(gate("and", targets=(-0.9, 0.9))))
    assert point.kind == "minimum"


@pytest.mark.parametrize(
    "loss",
    [
        Loss("log(1 + exp(-w))"),
        Network([3, 1], "tanh").loss(gate("and", 3)),
        Network([4, 1], "logistic").loss(gate("and", 4, targets=(0, 1)), "cross_entropy"),
        Network([1, 1], "tanh", bias=False).loss(gate("not")),
        Network([1, 1], "logistic").loss(gate("not", encoding=(0, 1))),
    ],
    ids=str,
)
def test_no_finite_fixed_point(loss):
    found = fixed_points(loss)
    assert (len(found), found.complete) == (0, True)
    assert [(escape.loss, escape.growth, escape.share) for escape in found.escapes] == [(0, "like log t", 1)]


def test_xor_gives_a_handful_of_rows():
    found = fixed_points(XOR)
    assert not found.complete
    assert len(found) <= 8
    assert (found[0].kind, found[0].dimension, found[0].evidence) == ("minimum", 5, "numerical")
    assert {round(float(point.loss), 12) for point in found} == {0, 0.5}
    assert [point.kind for point in found if not any(point.weights)] == ["saddle"]
    assert all(2 / np.linalg.eigvalsh(XOR.hessian_at(found[0].samples))[:, -1] < 1.2792)


def test_a_route_that_runs_out_of_time_says_so_even_in_a_thread():
    loss = Loss("(a^3 + b*c - d)^2 + (b^3 + c*d - a + 1)^2 + (c^3 + d*a - b + 2)^2 + (d^3 + a*b*c - 3)^2")
    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(fixed_points, loss, seconds=0.2).result()
    assert not found.complete
    assert "more than 0.2 s" in found.notes[0]
    assert found[0].loss == pytest.approx(0)


def test_work_past_its_budget_is_stopped():
    def forever():
        while True:
            pass

    before = threading.active_count()
    with pytest.raises(Undecided):
        within(0.05, forever)
    assert threading.active_count() == before


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("(tanh(x) - m)^2", {0.5: [np.arctanh(0.5)], 2: [], -2: []}),
        ("(exp(x) - m)^2", {2: [np.log(2)], -1: []}),
        ("x + m/x", {4: [-2, 2], -1: []}),
        ("m*x - log(x)", {4: [0.25], -1: []}),
        ("x^2/2 - m*log(x)", {4: [2], -1: []}),
        ("(exp(x) + m^2)^2", {1: [], -1: []}),
    ],
)
def test_invertible_formulas_keep_their_parameters(formula, expected):
    loss = Loss(formula, ["x"])
    found, [m] = fixed_points(loss), loss.parameters
    assert found.complete and "special values" in found.notes[0]
    for value, weights in expected.items():
        there = [float(p.weights[0].subs(m, value)) for p in found if p.condition.subs(m, value)]
        assert sorted(there) == pytest.approx(weights)


@pytest.mark.parametrize("formula", ["(sin(x) - m)^2", "(tanh(x) - m)^2 + x^2", "m*x - atanh(x)"])
def test_parameters_without_a_proved_closed_form_are_refused(formula):
    with pytest.raises(ValueError, match="no closed form"):
        fixed_points(Loss(formula, ["x"]))


def test_a_condition_says_nothing_twice():
    m = sympy.Symbol("m")
    [point] = fixed_points(Network([1, 1], "tanh", bias=False).loss(gate("not", targets=(-m, m))))
    assert point.place == "(-atanh(m)) if m^2 - 1 < 0"
