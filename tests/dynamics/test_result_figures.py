"""What the figures of runs, orbits, maps and curvature show."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import dynamics
from dynamics import Training, classify, grid, lyapunov, plot, simulate, trainability
from integrators import Euler, schedules
from symbolic import Loss
from tests.problems import AND, DOUBLE_WELL, PRODUCT

WELL = Training(DOUBLE_WELL, Euler())


def drawn(result, ax=None, **options):
    ax = plot(result, ax or Figure().add_subplot(), **options)
    ax.figure.draw_without_rendering()
    return ax


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_labelled_runs_share_the_axes():
    ax = None
    for size in 0.5, 1:
        run = simulate(Training(AND, Euler()), [0, 0, 0], size, steps=7, record_every=3)
        ax = drawn(run, ax, label=f"Δt = {size}", against="step", floor=1 / 8)
    slow, exact = ax.lines
    assert legend(ax) == ["Δt = 0.5", "Δt = 1"] and slow.get_color() != exact.get_color()
    assert slow.get_xdata().tolist() == [0, 3, 6, 7]
    assert slow.get_ydata() == pytest.approx(3 / 8 * 0.25 ** slow.get_xdata())
    assert ax.get_yscale() == "log" and 0 < exact.get_ydata()[-1] < 1e-15  # arrived, and still to be seen
    with pytest.raises(ValueError, match="'time' or 'step'"):
        drawn(run, against="epoch")


def test_a_run_draws_its_weights_by_name():
    run = simulate(Training(PRODUCT, Euler()), [2, 1], 0.1, steps=5)
    ax = drawn(run, weights=True)
    assert legend(ax) == list(run.names)
    assert np.transpose([line.get_ydata() for line in ax.lines]) == pytest.approx(run.path)


def test_a_sort_of_run_keeps_its_colour():
    both, one = (drawn(classify(WELL, [0.3], sizes, steps=2000)) for sizes in ([2.1, 1.4, 0.5], [1.4, 1.9]))
    assert legend(both) == ["converged", "chaotic", "diverged"] and both.get_ylabel() == "range of w"
    assert both.patches[1].get_facecolor() == one.patches[0].get_facecolor()


def test_one_runs_exponents_are_drawn_by_rank_and_lost_runs_are_marked():
    result = lyapunov(Training(PRODUCT, Euler()), [0.3, 1.2], 1.4, steps=400, count=2)
    [dots] = [line for line in drawn(result).lines if line.get_label().startswith("exponent")]
    assert dots.get_xydata() == pytest.approx(np.column_stack([[1, 2], result.exponents]))
    assert "diverged" in legend(drawn(lyapunov(WELL, [0.3], [1.1, 2.1], steps=400)))


def test_orbit_figures_say_what_they_show():
    assert drawn(dynamics.periodic_orbits(WELL, 2, 1.1)).get_title().endswith("Δt = 11/10")
    assert legend(drawn(dynamics.continuation(WELL, [1], (0.9, 1.25), max_period=2)))[2].startswith("period doubles")
    slopes = [float(words.split()[-1]) for words in legend(drawn(dynamics.modified_flow(WELL, start=[0.5])))]
    assert slopes == pytest.approx([1, 2], abs=0.05)


@pytest.mark.parametrize(("space", "scale"), [(np.linspace, "linear"), (np.geomspace, "log")])
def test_a_narrow_axis_keeps_its_scale(space, scale):
    result = trainability(WELL, [0.3], grid(dt=space(2.15, 2.2, 400), scale=[1, 2]), steps=5)
    assert drawn(result).get_xscale() == scale


def test_a_map_is_shaded_by_what_varies():
    def bars(steps, **options):
        result = trainability(WELL, [0.9], grid(dt=[0.3, 0.5, 0.7, 9], scale=[1, 1.05]), steps=steps)
        return [bar.get_ylabel() for bar in drawn(result, **options).child_axes]

    assert bars(500) == ["steps to converge", "steps to diverge"]
    assert bars(2) == bars(500, shade="loss") == ["final loss, lowered", "final loss, not lowered"]
    with pytest.raises(ValueError, match="'steps' or 'loss'"):
        bars(2, shade="speed")


def test_outliers_do_not_set_the_scale():
    bowl = Loss("x^2/2 + y^2")
    assert drawn(dynamics.spectral_density(bowl, [0, 0])).get_ylim()[0] > 0.01
    warm = dynamics.track(Training(bowl, Euler()), [1, 1], schedules.warmup(0.9, steps=50), steps=60)
    assert warm.threshold[0] > 50 and warm.threshold[-1] < drawn(warm).get_ylim()[1] < 4
