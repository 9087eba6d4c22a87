import json

import numpy as np
import pytest
import sympy
from scipy.stats import binomtest

import dynamics
from dynamics import Training, basins, grid, largest_trainable_dt, load, save, simulate, sweep, trainability
from dynamics.maps.geometry import box_dimension, entropies
from integrators import RK4, Adam, BackwardEuler, Euler, Momentum
from symbolic import Loss
from tests.problems import AND, DOUBLE_WELL, HIMMELBLAU, PRODUCT, XOR, starts

WELL = Training(DOUBLE_WELL, Euler())


def test_the_basins_of_two_wells():
    result = basins(Training(Loss("(x^2 - 1)^2/4 + y^2/2"), Euler()), [(-1, 2), (-1, 1)], 0.1, resolution=120)
    right, left = result.attractors
    assert (right.name, left.name) == ("minimum (1, 0)", "minimum (-1, 0)")
    assert (result.labels == (result.x < 0)).all()
    assert right.interval == pytest.approx(tuple(binomtest(80 * 120, 120**2).proportion_ci(method="wilson")))
    assert result.box_dimension == pytest.approx(1, abs=0.05)


def test_a_minimum_past_its_bound_becomes_a_cycle_and_a_curve_is_one_attractor():
    names = [a.name for a in basins(Training(HIMMELBLAU, Euler()), (-4.5, 4.5), 0.016, resolution=40).attractors]
    assert sorted(name.split()[0] for name in names) == ["minimum"] * 3 + ["period"]
    assert (
        basins(Training(PRODUCT, Euler()), (-1.5, 1.6), 0.1, resolution=40).attractors[0].name
        == "minimum, a set at loss 0"
    )


def test_the_measures_of_noise():
    noise = np.random.default_rng(0).integers(0, 2, (257, 257))
    assert box_dimension(noise) == pytest.approx(2, abs=0.05)
    assert entropies(noise)[0] == pytest.approx(np.log(2), abs=0.03)
    assert (box_dimension(0 * noise), entropies(0 * noise)) == (None, (0, 0))


def test_the_boundary_of_trainability_is_fractal():
    axes = grid(dt_a=np.linspace(0.1, 12, 513), dt_b=np.linspace(0.1, 3, 513))
    rough, smooth = (
        trainability(Training(Loss(text), Euler()), [0.5, -0.5], axes, steps=200)
        for text in ("((b*tanh(a) - 1)^2 + (b*tanh(2*a) - 1/2)^2)/4", "a^2/8 + a*b/4 + b^2/2")
    )
    assert rough.trains.mean() == pytest.approx(0.685, abs=0.005)
    assert rough.box_dimension == pytest.approx(1.446, abs=0.08)
    assert smooth.box_dimension == pytest.approx(1.001, abs=0.03)


def test_a_map_over_the_step_and_the_momentum():
    axes = grid(dt=np.linspace(0.05, 3.95, 14), beta=np.linspace(0, 0.9, 7))
    result = trainability(Training(AND, Momentum(sympy.Symbol("beta"))), [1, 2, 3], axes, steps=20_000)
    margin = 2 * (1 + axes["beta"]) - axes["dt"]
    assert ((result.outcome == "converged") == (margin > 0))[abs(margin) > 0.01].all()
    assert result.steps[3, 0] < result.steps[0, 0] < 20_000


def test_what_the_axes_stand_for():
    [w] = starts(1)
    by_layer = trainability(Training(XOR, Euler()), w, grid(dt_1=[0.1], dt_2=[0.3]), steps=1)
    assert by_layer.loss[0, 0] == pytest.approx(XOR.value(w - np.repeat([0.1, 0.3], [6, 3]) * XOR.gradient(w)))
    scaled = trainability(Training(XOR, RK4()), w, grid(scale=[1, 2], b2_1=[5]), dt=0.1, steps=3)
    assert scaled.loss[1, 0] == pytest.approx(
        simulate(Training(XOR, RK4()), 2 * np.append(w[:-1], 5), 0.1, steps=3).loss
    )
    with pytest.raises(ValueError, match="explicit"):
        trainability(Training(XOR, BackwardEuler()), w, grid(dt_1=[0.1], dt_2=[0.3]), steps=1)


def test_the_largest_step_that_trains():
    assert largest_trainable_dt(Training(Loss("(u*v)^2/2"), Euler()), [1, 0.001], steps=3000).dt == pytest.approx(
        4, rel=1e-3
    )
    assert largest_trainable_dt(Training(AND, Euler()), starts(5, 3), steps=20_000, share=1).dt == pytest.approx(
        2, rel=1e-3
    )
    assert largest_trainable_dt(Training(AND, BackwardEuler()), [0, 0, 0], steps=100).dt == np.inf
    assert largest_trainable_dt(Training(AND, Euler()), [0, 0, 0], steps=100, target_loss=0.1).dt is None


@pytest.mark.parametrize(
    "make",
    [
        lambda: dynamics.sweep(WELL, [0.3], [0.5, 3], steps=99),
        lambda: dynamics.classify(WELL, [0.3], [0.5, 1.1, 3], steps=999),
        lambda: dynamics.classify(WELL, [0.3], 0.5, steps=999),
        lambda: dynamics.periodic_orbits(WELL, 2, 1.1),
        lambda: dynamics.periodic_orbits(Training(Loss("(w^2 - mu)^2/4", "w"), Euler()), 2),
        lambda: dynamics.continuation(WELL, [1], (0.5, 1.3)),
        lambda: dynamics.modified_flow(Training(Loss("log(cosh(w)) + pi*max(0, w)^3"), Euler())),
    ],
)
def test_results_are_loaded_as_they_were_saved(make, tmp_path):
    def same(a, b):
        if isinstance(a, np.ndarray):
            np.testing.assert_array_equal(a, b, strict=True)
        elif hasattr(a, "__dataclass_fields__") or isinstance(a, tuple):
            assert type(a) is type(b)
            for x, y in zip(
                *((part if isinstance(part, tuple) else vars(part).values()) for part in (a, b)), strict=True
            ):
                same(x, y)
        else:
            assert a == b

    result = make()
    save(result, tmp_path / "kept.npz")
    same(result, load(tmp_path / "kept.npz"))
    assert str(load(tmp_path / "kept.npz")) == str(result)


def test_a_file_of_format_1_still_opens():
    from tests.problems import DATA

    assert load(DATA / "classification-format-1.npz").labels.tolist() == [
        "converged to a minimum",
        "period 2",
        "diverged",
    ]


def test_files_that_cannot_be_loaded(tmp_path):
    np.savez(tmp_path / "newer.npz", contents=json.dumps({"format": 99}))
    np.savez(tmp_path / "pickled.npz", contents=np.array({}, dtype=object))
    (tmp_path / "text.npz").write_text("hello")
    for name, message in (
        ("newer", "upgrade"),
        ("pickled", "not a whole"),
        ("text", "not a whole"),
        ("absent", "Cannot read"),
    ):
        with pytest.raises(ValueError, match=message):
            load(tmp_path / f"{name}.npz")


def test_passing_through_a_minimum_is_not_training():
    training = Training(AND, Adam())
    found = largest_trainable_dt(training, [0, 0, 0], steps=8_000)
    stopped, ends = (sweep(training, [0, 0, 0], found.step_sizes, steps=8_000, tol=tol) for tol in (1e-6, None))
    thrown_out = (stopped.outcome == "converged") & (ends.loss > 0.2)
    assert thrown_out.any() and found.shares.any() and not found.shares[thrown_out].any()
    assert "lowest loss reached is 0.125" in str(largest_trainable_dt(training, [0, 0, 0], steps=500, target_loss=0.1))
