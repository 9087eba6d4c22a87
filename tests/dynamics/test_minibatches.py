import itertools

import numpy as np
import pytest
import sympy

from dynamics import Cyclic, Random, Shuffled, Training, dt, fixed_points, simulate, stability, sweep
from integrators import RK4, Adam, DormandPrince, Euler, Momentum
from symbolic import Dataset, Loss, Network, gate
from tests.problems import AND, XOR, all_equal, assert_is_the_bound, equal, starts

MINIMUM = [sympy.S.Half, sympy.S.Half, -sympy.S.Half]
INPUTS = np.round(starts(6, 2, seed=5), 1)
REGRESSION = Network([2, 1]).loss(Dataset(INPUTS, np.round(starts(6, 1, seed=6), 1)))
z = sympy.Symbol("z")


def test_cyclic_and_circles_the_minimum():
    training = Training(AND, Euler(), Cyclic())
    result = stability(training, MINIMUM)
    orbit = [["9/17", "19/34", "-1/2"], ["8/17", "1/2", "-15/34"], ["9/17", "15/34", "-1/2"], ["8/17", "1/2", "-19/34"]]
    assert (result.max_dt, result.full_batch_max_dt, result.evidence) == (sympy.Rational(2, 3), 2, "exact")
    assert sympy.Matrix(result.orbit).subs(dt, sympy.Rational(1, 10)) == sympy.Matrix(orbit)
    assert all_equal(result.orbit[0], [(dt - 1) / (3 * dt - 2), (dt - 2) / (2 * (3 * dt - 2)), "-1/2"])
    assert list(result.mean) == MINIMUM
    floquet = (
        z**3
        + z**2 * (-(dt**4) - 4 * dt**3 - 6 * dt**2 + 12 * dt - 3)
        + z * (-14 * dt**4 - 40 * dt**3 + 60 * dt**2 - 24 * dt + 3)
        - (3 * dt - 1) ** 4
    )
    assert equal(sympy.prod(result.polynomials), floquet)
    expected = [
        0.6201267843879243,
        0.6219866078060372 - 0.01765076904034269j,
        0.6219866078060372 + 0.01765076904034269j,
    ]
    assert np.sort_complex(result.multipliers_at(0.1)) == pytest.approx(expected)
    assert np.sort_complex(np.round([complex(m.subs(dt, 0.1)) for m in result.multipliers], 10)) == pytest.approx(
        expected
    )
    run = simulate(training, [0, 0, 0], 0.1, steps=1003)
    assert run.path[-4:] == pytest.approx(result.orbit_at(0.1))
    assert run.outcome == "undecided"


def test_every_order_of_and_has_the_same_bound():
    for order in list(itertools.permutations(range(4)))[::5]:
        result = stability(Training(AND, Euler(), Cyclic(order=order)), MINIMUM)
        assert (result.max_dt, list(result.mean)) == (sympy.Rational(2, 3), MINIMUM)


@pytest.mark.parametrize(
    "training",
    [
        Training(AND, Euler(), Cyclic()),
        Training(AND, RK4(), Cyclic(3, [2, 0, 3, 1])),
        Training(REGRESSION, Momentum(0.5), Cyclic(2)),
        Training(Network([2, 1], "tanh").loss(gate("and", targets=(-0.5, 0.5))), Euler(), Cyclic()),
        Training(Network([2, 1], "tanh").loss(gate("and", targets=(-0.5, 0.5))), Momentum(0.5), Cyclic(2)),
    ],
    ids=str,
)
def test_runs_on_each_side_of_a_cyclic_bound(training):
    result = stability(training, fixed_points(training.loss)[0])
    below, above = float(result.max_dt) * np.array([0.99, 1.01])
    orbit = result.orbit_at(below)
    path = simulate(training, orbit[0] + 1e-4, below, steps=30_000 * len(orbit) - 1).path
    assert path[-len(orbit) :] == pytest.approx(orbit, abs=1e-7)
    epochs = simulate(training, orbit[0] + 1e-4, above, steps=30_000 * len(orbit)).path[:: len(orbit)]
    assert abs(epochs[-1] - epochs[-2]).max() > 1e-4 or abs(epochs[-1] - orbit[0]).max() > 0.1


def test_a_network_that_fits_every_row_comes_to_rest():
    training, point = Training(XOR, Euler(), Cyclic()), fixed_points(XOR)[0]
    result = stability(training, point)
    assert result.neutral == 5
    assert_is_the_bound(training, point, result.max_dt)


def test_random_and():
    training = Training(AND, Euler(), Random())
    result = stability(training, MINIMUM)
    assert (result.max_dt, result.full_batch_max_dt, list(result.mean)) == (sympy.Rational(2, 3), 2, MINIMUM)
    assert sorted(map(str, result.multipliers)) == ["1 - 2*dt"] * 5 + ["2*dt**2 - 2*dt + 1"] * 3 + [
        "3*dt**2 - 2*dt + 1"
    ]
    assert sympy.simplify(result.covariance - sympy.eye(3) * dt / (8 - 12 * dt)).is_zero_matrix
    with pytest.raises(ValueError, match="without bound"):
        result.covariance_at(0.7)


@pytest.mark.parametrize("method", [Euler(), RK4(), Momentum(0.5)], ids=str)
def test_the_stationary_covariance_is_that_of_runs(method):
    training, [point] = Training(REGRESSION, method, Random(2)), fixed_points(REGRESSION)
    ends = sweep(training, np.zeros((20_000, 3)), 0.1, steps=600).weights
    covariance = stability(training, point).covariance_at(0.1)
    assert np.cov(ends.T) == pytest.approx(covariance, abs=0.05 * covariance.max())


@pytest.mark.parametrize("batches", [Random(1), Random(2), Random(5), Shuffled(1), Shuffled(4)], ids=str)
def test_the_mean_square_bound_against_every_batch_written_out(batches):
    rows = np.column_stack([INPUTS, np.ones(6)])

    def radius(size):
        def step(batch):
            return np.eye(3) - size * rows[list(batch)].T @ rows[list(batch)] / len(batch)

        if isinstance(batches, Random):
            maps = [step(batch) for batch in itertools.combinations(range(6), batches.size)]
        else:
            maps = [
                np.linalg.multi_dot([step(order[i : i + batches.size]) for i in range(0, 6, batches.size)][::-1])
                for order in itertools.permutations(range(6))
            ]
        return abs(np.linalg.eigvals(np.mean([np.kron(m, m) for m in maps], axis=0))).max()

    bound = float(stability(Training(REGRESSION, Euler(), batches), fixed_points(REGRESSION)[0]).max_dt)
    assert radius(bound * (1 - 1e-6)) < 1 < radius(bound * (1 + 1e-6))


@pytest.mark.parametrize("batches", [Random(), Random(2), Shuffled()], ids=str)
def test_runs_on_each_side_of_a_mean_square_bound(batches):
    training = Training(Network([2, 1]).loss(gate("a")), Euler(), batches)
    bound = float(stability(training, [1, 0, 0]).max_dt)
    ends = sweep(training, np.tile([2.0, 1, 1], (50_000, 1, 1)), bound * np.array([0.97, 1.03]), steps=8).weights
    below, above = ((ends - [1, 0, 0]) ** 2).sum(axis=-1).mean(axis=0) / 3
    assert below < 0.9 and above > 1.1


def test_each_shuffled_epoch_takes_every_row_once():
    loss = Network([5, 1], bias=False).loss(Dataset(np.eye(5), np.ones(5)))
    path = simulate(Training(loss, Euler(), Shuffled()), np.zeros(5), 0.1, steps=50).path
    orders = np.diff(path, axis=0).argmax(axis=1).reshape(10, 5)
    assert (np.sort(orders) == np.arange(5)).all()
    assert len(np.unique(orders, axis=0)) > 5


def test_says_what_it_cannot_know():
    soft = Network([2, 1], "tanh").loss(gate("and", targets=(-0.5, 0.5)))
    assert "linearisation" in stability(Training(soft, Euler(), Random()), fixed_points(soft)[0]).notes[0]
    assert stability(Training(AND, Adam(), Random()), MINIMUM).stable_dt is None


def test_symbolic_rows():
    x = sympy.Symbol("x")
    loss = Network([1, 1], bias=False).loss(Dataset([x, -x], [-x, x]))
    assert stability(Training(loss, Euler(), Cyclic()), [-1]).max_dt == 2 / x**2
    assert simulate(Training(loss, Euler(), Cyclic()), [0], 0.1, steps=3, params={x: 2}).weights == pytest.approx(
        [0.6**3 - 1]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Loss("w^2"), Euler(), Cyclic()), "no rows"),
        ((AND, Euler(), Random(5)), "more than"),
        ((AND, Euler(), Cyclic(order=[0, 1])), "once"),
        ((AND, DormandPrince(), Cyclic()), "full batch"),
        ((AND, Euler), "instance"),
    ],
)
def test_bad_trainings(arguments, message):
    with pytest.raises(ValueError, match=message):
        Training(*arguments)


def test_shuffling_many_rows_is_guided_by_random_batches():
    loss = Network([4, 1]).loss(gate("and", inputs=4))
    result = stability(Training(loss, Euler(), Shuffled()), fixed_points(loss)[0])
    assert result.max_dt is None and result.notes[-1].endswith("Δt = 2/5.")  # 2/|x|², with the bias
