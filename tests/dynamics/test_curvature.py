import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_diabetes, load_digits, load_iris

import dynamics
from dynamics import Training, eigenpairs, fixed_points, local_threshold, sharpness, simulate, stability, track
from dynamics.figures import render
from integrators import RK4, Adam, Euler, Momentum, Nesterov, RMSprop
from symbolic import Dataset, Loss, Network


def diagonal(values):
    return Loss(
        "+".join(f"({value})*w{i}^2/2" for i, value in enumerate(values)), [f"w{i}" for i in range(len(values))]
    )


def digits(rows, hidden, activation="tanh", cost="half_squared_error"):
    inputs, labels = load_digits(return_X_y=True)
    network = Network([64, *hidden, 10], [activation] * len(hidden) + ["softmax" if "entropy" in cost else "identity"])
    data = Dataset(inputs[:rows], np.eye(10)[labels[:rows]]).standardized()
    return network.loss(data, cost), network.initial_weights(seed=0)


@pytest.mark.parametrize(
    ("values", "top"),
    [([-5, 1, 2], [2]), ([-1, 1], [1]), ([3], [3]), ([0, 0, 0], [0]), ([-1, -2, 0], [0]), ([4, 4, 1, 4, 2], [4, 4, 4])],
)
def test_the_top_eigenvalues_are_by_value_and_with_their_copies(values, top):
    assert eigenpairs(diagonal(values), np.ones(len(values)), len(top)).values == pytest.approx(top, abs=1e-9)


@given(st.lists(st.integers(-4, 4), min_size=2, max_size=12), st.integers(1, 2))
def test_any_diagonal_spectrum_is_found_from_both_ends(values, k):
    loss, w = diagonal(values), np.ones(len(values))
    assert eigenpairs(loss, w, k).values == pytest.approx(sorted(values)[::-1][:k], abs=1e-7)
    assert eigenpairs(loss, w, k, "bottom").values == pytest.approx(sorted(values)[:k], abs=1e-7)


@pytest.mark.parametrize(("activation", "cost"), [("tanh", "half_squared_error"), ("relu", "cross_entropy")])
def test_curvature_equals_that_of_the_dense_hessian(activation, cost):
    loss, w = digits(600, [5], activation, cost)
    dense = loss.hessian_at(w)
    values = np.linalg.eigvalsh(dense)
    top = eigenpairs(loss, w, 5, tol=1e-9)
    assert top.values == pytest.approx(values[::-1][:5], abs=1e-8)
    assert np.linalg.norm(top.vectors @ dense - top.values[:, None] * top.vectors, axis=1).max() < 1e-7
    assert eigenpairs(loss, w, 3, "bottom", tol=1e-9).values == pytest.approx(values[:3], abs=1e-8)
    assert sharpness(loss, w).value == sharpness(loss, w).value
    trace = dynamics.hessian_trace(loss, w)
    assert abs(trace.value - values.sum()) < 4 * trace.error < 0.3 * values.sum()
    density = dynamics.spectral_density(loss, w, probes=30)
    assert density.weights @ density.nodes**2 == pytest.approx(np.mean(values**2), rel=0.2)
    assert render(top, "png")[:4] == render(density, "png")[:4] == b"\x89PNG"


@pytest.mark.parametrize(("table", "bound"), [("iris", 0.032985996427), ("diabetes", 2.7176711319e-05), ("unit", 2.0)])
def test_least_squares_bounds_on_real_tables(table, bound):
    if table == "iris":
        data = Dataset(*np.hsplit(load_iris().data, [3]))
    else:
        data = Dataset(*load_diabetes(return_X_y=True, scaled=table == "unit"))
    loss = Network([data.inputs.shape[1], data.targets.shape[1]], "identity").loss(data)
    assert float(stability(Training(loss, Euler()), fixed_points(loss)[0]).max_dt) == pytest.approx(bound, rel=1e-9)


@pytest.mark.parametrize("method", [Euler(), RK4(), Momentum(0.5), Nesterov(0.5)])
def test_a_bound_without_the_hessian_holds_on_both_sides(method):
    random = np.random.default_rng(0)
    inputs, best = random.normal(size=(2_000, 400)), random.normal(size=400)
    loss = Network([400, 1], "identity", bias=False).loss(Dataset(inputs, inputs @ best))
    training = Training(loss, method)
    result = stability(training, best)
    assert result.is_fixed
    below, above = (simulate(training, best + 1e-3, part * float(result.max_dt), steps=200) for part in (0.97, 1.03))
    assert below.loss < 1e-3 * loss.value(best + 1e-3) < 1e-3 * above.loss
    assert local_threshold(training, best).max_dt == pytest.approx(float(result.max_dt))


def test_away_from_a_fixed_point_it_is_called_a_local_threshold():
    loss, w = digits(100, [20])
    assert "local threshold" in str(stability(Training(loss, Euler()), w))


@pytest.mark.parametrize(("method", "dt", "threshold"), [(Euler(), 0.4, 5), (Momentum(0.5), 0.4, 7.5)])
def test_sharpness_rises_to_the_threshold_and_stays(method, dt, threshold, tmp_path):
    inputs, labels = load_digits(return_X_y=True)
    network = Network([64, 30, 30, 10], ["tanh", "tanh", "identity"])
    loss = network.loss(Dataset(inputs[:200], np.eye(10)[labels[:200]]).standardized())
    run = track(Training(loss, method), 0.5 * network.initial_weights(seed=0), dt, steps=2_000)
    assert run.threshold == pytest.approx(threshold)
    assert run.sharpness[0] < 0.8 * threshold
    assert run.edge > 0
    assert np.median(run.sharpness[run.steps >= run.edge]) == pytest.approx(threshold, rel=0.06)
    assert run.sharpness[-1] == pytest.approx(sharpness(loss, run.weights).value, rel=2e-3)
    dynamics.save(run, tmp_path / "run.npz")
    assert render(dynamics.load(tmp_path / "run.npz"), "png") == render(run, "png")


@pytest.mark.parametrize(("method", "factor"), [(Adam(), 38), (RMSprop(), 2)])
def test_the_preconditioned_sharpness_is_tracked(method, factor):
    loss, w = digits(50, [3])
    run = track(Training(loss, method), w, 0.01, steps=40, tol=1e-8)
    gradients = loss.gradient(simulate(Training(loss, method), w, 0.01, steps=40, record_every=1).path[:-1])
    decay = 0.999 if factor == 38 else 0.99
    squares = (1 - decay) * decay ** np.arange(40)[::-1] @ gradients**2
    divisor = (1 - 0.9**40) * (np.sqrt(squares / (1 - decay**40)) + 1e-8) if factor == 38 else np.sqrt(squares) + 1e-8
    expected = np.linalg.eigvalsh(loss.hessian_at(run.weights) / np.sqrt(np.outer(divisor, divisor)))[-1]
    assert run.sharpness[-1] == pytest.approx(expected, rel=1e-6)
    assert run.threshold[-1] == pytest.approx(factor / 0.01)


@pytest.mark.parametrize("scale", [1, 1e-30, 1e25])
def test_single_precision_never_shows_in_the_sharpness(scale):
    inputs = scale * np.random.default_rng(0).normal(size=(60, 1_200))
    loss = Network([1_200, 1], bias=False).loss(Dataset(inputs, inputs[:, :1]))
    found = sharpness(loss, np.zeros(1_200), tol=1e-10)
    assert found.converged
    assert found.value == pytest.approx(np.linalg.norm(inputs, 2) ** 2 / 60, rel=1e-12, abs=0)


@pytest.mark.parametrize(("idle", "memory"), [(20, 10**7), (1_100, 10**7), (1_100, 0)])
def test_tracking_sees_an_unrelated_direction_overtake(idle, memory, monkeypatch):
    monkeypatch.setattr("dynamics.curvature.following._REMEMBERED", memory)
    # Each row has its own input, so the Hessian is diagonal. Only the second entry changes: it rises past the first.
    inputs, targets = np.eye(2, 2 + idle) * [[1], [1.1]], [[0], [0]]
    loss = Network([2 + idle, 1], "tanh", bias=False).loss(Dataset(inputs, targets))
    training, start = Training(loss, Euler()), 0.5 * np.eye(2 + idle)[1]
    path = simulate(training, start, 0.1, steps=80, record_every=1).path
    expected = [max(0.5, loss.hvp(w, np.eye(2 + idle)[1])[1]) for w in path]
    assert expected[0] == 0.5 < 0.6 < expected[-1]
    assert track(training, start, 0.1, steps=80).sharpness == pytest.approx(expected, rel=1e-2)


def test_a_catapult_is_not_said_to_stay_at_the_edge():
    run = track(Training(Loss("(a*b)^2/2"), Euler()), [0.01, 2], 0.85, steps=100)
    assert run.edge == 0 and run.sharpness[-1] < 0.75 * run.threshold[-1]
    assert "does not stay at the edge" in run.headline


def test_a_run_that_blows_up_says_why():
    loss, w = digits(100, [20], "relu")
    assert "blows up: at step 0" in track(Training(loss, Euler()), w, 5.0, steps=200).headline


def test_what_needs_a_huge_matrix_or_formula_is_refused():
    loss, w = digits(50, [200, 200])
    for ask in (lambda: loss.hessian_at(w), lambda: loss.expr, lambda: fixed_points(loss)):
        with pytest.raises(ValueError, match="; "):
            ask()
