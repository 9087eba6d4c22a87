import numpy as np
import pytest
import sympy
from matplotlib import pyplot

import dynamics
from dynamics import Training, decision_boundary, fixed_points, phase_portrait, plot
from integrators import RK4, Adam, DormandPrince, Euler, Momentum
from symbolic import Dataset, Loss, Network
from tests.problems import AND, DOUBLE_WELL, HIMMELBLAU, PRODUCT, XOR, starts

MINIMUM = [0.5, 0.5, -0.5]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_arrows_follow_the_flow():
    plane = phase_portrait(Training(Loss("(x - 1)^2/2 + 3*y"), Euler()), 0.1, box=[(-2, 2), (5, 6)])
    assert plane.rate[7, 3] == pytest.approx([1 - plane.x[3], -3])
    lines = next(c for c in plot(plane).collections if type(c).__name__ == "LineCollection").get_segments()
    moves = np.vstack([np.diff(line, axis=0) for line in lines])
    middles = np.vstack([(line[1:] + line[:-1]) / 2 for line in lines])
    moving = (moves[:, 1] != 0) & (abs(middles[:, 0]) < 1.9)  # lines are cut off at the border
    assert (moves[:, 1] <= 0).all()
    assert moves[moving, 0] / moves[moving, 1] == pytest.approx((middles[moving, 0] - 1) / 3, abs=0.05)


def test_the_cobweb_is_the_methods_own_map():
    line = phase_portrait(Training(DOUBLE_WELL, Euler()), 0.5)
    assert line.image == pytest.approx(line.w - 0.5 * (line.w**3 - line.w))
    assert sorted(mark.kind for mark in line.marks) == ["maximum", "minimum", "minimum"]
    assert phase_portrait(Training(DOUBLE_WELL, Momentum()), 0.1).image is None


def test_a_curve_is_drawn_with_its_stable_part_and_a_saddle_with_its_separatrix():
    plane = phase_portrait(Training(PRODUCT, Euler()), 0.6)
    assert len(plane.curves) == 2
    for points, attracts, _ in plane.curves:
        assert points.prod(axis=1) == pytest.approx(1, abs=1e-3)
        clear = abs((points**2).sum(axis=1) - 2 / 0.6) > 0.01
        assert (attracts == ((points**2).sum(axis=1) < 2 / 0.6))[clear].all()
    assert np.vstack(plane.separatrices).sum(axis=1) == pytest.approx(0, abs=1e-9)
    assert np.ptp(np.vstack(plane.separatrices)[:, 0]) > 3.9


def test_more_weights_give_a_labelled_slice():
    plane = phase_portrait(Training(AND, Euler()), 0.5, plane=["b1_1", "w1_1_1"])
    assert plane.slice_through.tolist() == MINIMUM
    assert plane.marks[0].at.tolist() == [-0.5, 0.5]
    assert "slice" in plot(plane).get_title()


def test_a_decision_boundary_has_each_hidden_units_line():
    half = np.log(3) / 2
    result = decision_boundary(XOR, [half] * 5 + [-half, 3.5, -3.5, -2.5])
    assert result.lines == pytest.approx(half * np.array([[1, 1, 1], [1, 1, -1]]))
    assert result.output[100, 100] == pytest.approx(1)


def test_names_stay_text():
    loss = Network([2, 1]).loss(Dataset(starts(5, 2), starts(5, 1), input_names=[r"$\bad{$", "_b"]))
    ax = plot(decision_boundary(loss, [1, 1, 0]))
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == r"$\bad{$"


@pytest.mark.parametrize(
    "make",
    [
        lambda: phase_portrait(Training(DOUBLE_WELL, RK4()), 3),
        lambda: phase_portrait(Training(HIMMELBLAU, Adam())),
        lambda: phase_portrait(Training(Loss("log(x) + x*y^2"), DormandPrince())),
        lambda: fixed_points(HIMMELBLAU),
        lambda: dynamics.stability(Training(AND, Momentum()), MINIMUM),
        lambda: dynamics.stability(Training(AND, Euler(), dynamics.Cyclic()), MINIMUM),
        lambda: dynamics.stability_region(Training(AND, RK4()), MINIMUM, 1),
        lambda: dynamics.stability_map(Training(AND, Momentum(sympy.Symbol("beta"))), MINIMUM, "beta"),
        lambda: dynamics.simulate(Training(DOUBLE_WELL, Euler()), [0.3], 3, steps=99),
        lambda: dynamics.sweep(Training(DOUBLE_WELL, Euler()), [0.3], np.linspace(0.1, 3), steps=99),
        lambda: dynamics.compare(AND, [Euler(), RK4()], [0, 0, 0], 2.5, time=500),
        lambda: dynamics.compare(AND, [Euler(), RK4()], starts(4, 3), 2.5, time=500),
        lambda: dynamics.work_precision(AND, [Euler()], [0, 0, 0], time=1),
    ],
)
def test_every_result_draws_on_the_given_axes_and_prints(make):
    result, (_, ax) = make(), pyplot.subplots()
    assert plot(result, ax) is ax
    ax.figure.canvas.draw()
    assert ax.has_data() and ax.get_title()
    assert result._repr_html_().startswith("<pre>")
