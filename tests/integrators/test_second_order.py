import numpy as np
import pytest
import sympy
from scipy.optimize import minimize_scalar

from dynamics import Training, dt, simulate, stability, sweep
from integrators import BFGS, LBFGS, Backtracking, BackwardEuler, ExactLineSearch, Newton
from symbolic import Dataset, Loss, Network, gate
from tests.problems import AND, DOUBLE_WELL, XOR, assert_is_the_bound, starts

SKEWED = Network([2, 1]).loss(Dataset([[0, 0], [1, 0], [0, 2], [1, 2]], [-1, -1, -1, 1]))
ROSENBROCK = Loss("(1 - x)^2 + 100*(y - x^2)^2")
INVERSE = [[4, 0, -2], [0, 1, -1], [-2, -1, 3]]


def test_backward_euler_becomes_newtons_method():
    def first_step(method, size):
        return simulate(Training(SKEWED, method), [0, 0, 0], size, steps=1).weights

    common = (dt + 2) * (dt**2 + 6 * dt + 2)
    formula = sympy.Matrix([dt**2 * (dt + 1), dt**2 * (dt + 4) / 2, -dt * (3 * dt**2 + 10 * dt + 4) / 2]) / common
    hessian, gradient = SKEWED.hessian_at([0, 0, 0]), SKEWED.gradient([0, 0, 0])
    assert np.linalg.inv(hessian) == pytest.approx(np.array(INVERSE))
    for size in (0.1, 1, 50):
        assert first_step(BackwardEuler(), size) == pytest.approx(
            np.linalg.solve(hessian + np.eye(3) / size, -gradient)
        )
        assert first_step(BackwardEuler(), size) == pytest.approx([float(x) for x in formula.subs(dt, size)])
    assert first_step(Newton(), 1) == pytest.approx([1, 0.5, -1.5], abs=1e-12)
    assert first_step(BackwardEuler(), 1e10) == pytest.approx([1, 0.5, -1.5], abs=1e-8)


def test_newton_solves_a_quadratic_in_one_step_and_has_the_bound_two():
    training = Training(AND, Newton())
    assert simulate(training, [3, -2, 1], 1, steps=1).outcome == "converged"
    assert stability(training, [0.5, 0.5, -0.5]).verdict(1) == "superstable"
    assert_is_the_bound(training, [0.5, 0.5, -0.5], stability(training, [0.5, 0.5, -0.5]).max_dt)


def test_newton_makes_a_maximum_attract_unless_it_must_descend():
    result = stability(Training(DOUBLE_WELL, Newton()), [0])
    assert result.max_dt == 2
    assert "attract" in result.notes[0]
    assert simulate(Training(DOUBLE_WELL, Newton()), [0.1], 1, steps=20).weights == pytest.approx([0])
    assert stability(Training(DOUBLE_WELL, Newton(descend=True)), [0]).stable_dt is sympy.EmptySet
    assert simulate(Training(DOUBLE_WELL, Newton(descend=True)), [0.1], 1, steps=20).weights == pytest.approx([1])


def test_newton_copes_with_a_singular_hessian():
    half = np.log(3) / 2
    near = np.array([half] * 5 + [-half, 3.5, -3.5, -2.5]) + 1e-3 * starts(20)
    runs = sweep(Training(XOR, Newton()), near, 1, steps=200)
    assert runs.loss.max() < 1e-28
    assert abs(runs.weights - near).max() < 1


@pytest.mark.parametrize("method", [Newton(descend=True), BFGS(), LBFGS(), LBFGS(2)], ids=str)
def test_rosenbrock(method):
    run = simulate(Training(ROSENBROCK, method), [-1.2, 1], 1, steps=100)
    assert run.outcome == "converged"
    assert run.weights == pytest.approx([1, 1], abs=1e-8)
    assert (np.diff(run.losses) <= 1e-14).all()


def test_bfgs_learns_the_inverse_hessian():
    run = simulate(Training(SKEWED, BFGS()), [0.3, -2, 1], 1, steps=30)
    assert run.state.inverse_hessian == pytest.approx(np.array(INVERSE), abs=0.05)


def test_exact_line_search_matches_scipy():
    [w] = starts(1)
    gradient = XOR.gradient(w)
    length = minimize_scalar(lambda t: XOR.value(w - t * gradient), bracket=(0, 0.1), tol=1e-12).x
    assert simulate(Training(XOR, ExactLineSearch()), w, 1, steps=1).weights == pytest.approx(
        w - length * gradient, abs=1e-6
    )


def test_backtracking_halves_until_the_loss_falls():
    assert simulate(Training(Loss("5*w^2"), Backtracking()), [1], 1, steps=1).weights == [1 - 10 / 8]


@pytest.mark.parametrize("method", [Backtracking(), ExactLineSearch(), BFGS(), LBFGS(2)], ids=str)
def test_line_searches_have_no_linearisation(method):
    result = stability(Training(AND, method), [0.5, 0.5, -0.5])
    assert (result.stable_dt, result.max_dt, result.verdict(1)) == (None, None, "undecided")
    assert "no linearisation" in result.notes[0]
    assert simulate(Training(AND, method), [3, 2, 1], 100, steps=200).outcome == "converged"


def test_many_weights_are_solved_with_hessian_vector_products():
    loss = Network([2, 6, 1], ["tanh", "identity"]).loss(gate("xor"))
    before = starts(8, loss.size)
    after = sweep(Training(loss, BackwardEuler()), before, 2, steps=1).weights
    assert after == pytest.approx(before - 2 * loss.gradient(after), abs=1e-9)
    wide = Network([1200, 1], bias=False).loss(Dataset(starts(1500, 1200), starts(1500, 1, seed=1)))
    solution = np.linalg.lstsq(wide.objective.data.inputs, wide.objective.data.targets)[0][:, 0]
    assert simulate(Training(wide, Newton()), np.zeros(1200), 1, steps=1).weights == pytest.approx(solution, abs=1e-8)
