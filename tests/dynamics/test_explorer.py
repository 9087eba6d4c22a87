"""The explorer is driven by mouse events, and read from what it has drawn."""

import numpy as np
import pytest
import sympy
from matplotlib import pyplot
from matplotlib.backend_bases import MouseButton, MouseEvent
from PIL import Image
from typer.testing import CliRunner

from dynamics import Cyclic, Random, Shuffled, Training, animate, explore, fixed_points, phase_portrait, stability
from dynamics.cli.commands import app
from dynamics.explorer import window
from integrators import Adam, AdamW, Backtracking, BackwardEuler, DormandPrince, Euler, Momentum
from symbolic import L2, Dataset, Loss, Network, gate
from symbolic.kernels import machine
from tests.problems import AND, DOUBLE_WELL, PRODUCT

PITCHFORK = Loss("(w^2 - mu)^2/4", weights=["w"])
TANH = Network([1, 1], "tanh").loss(Dataset([-1, 0, 2], [0.2, -0.5, 0.7]))
BETA = sympy.Symbol("beta")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def opened(loss, method=None, batches=None, dt=0.5, methods=(), **options):
    return explore(Training(loss, method or Euler(), batches), dt, methods=methods, show=False, **options)


def send(figure, name, pixel, button=MouseButton.LEFT):
    figure.canvas.callbacks.process(name, MouseEvent(name, figure.canvas, *pixel, button))


def click(ax, x, y, button=MouseButton.LEFT):
    for name in ("button_press_event", "button_release_event"):
        send(ax.figure, name, ax.transData.transform((x, y)), button)


def slide(explorer, name, value):
    click(explorer.sliders[name].ax, value, 0.5)


def choose(explorer, index):
    explorer.figure.canvas.draw()
    pixel = explorer.methods.labels[index].get_window_extent().get_points().mean(axis=0)
    for name in ("button_press_event", "button_release_event"):
        send(explorer.figure, name, pixel)


def words(ax):
    return " ".join(" ".join(text.get_text() for text in ax.texts).split())


def drawn(ax, label):
    points = np.vstack([np.empty((0, 2)), *(line.get_xydata() for line in ax.lines if line.get_label() == label)])
    return points[~np.isnan(points[:, 0])]


def multipliers(explorer):
    dots = [line for line in explorer.panels.circle.lines if line.get_marker() == "o"]
    return np.sort_complex(dots[0].get_xydata() @ [1, 1j])


def pixels(explorer):
    return np.array(explorer.figure.canvas.buffer_rgba())


def test_a_drag_of_the_step_takes_the_multiplier_out_of_the_circle():
    explorer = opened(DOUBLE_WELL, ranges={"dt": (0.1, 4.1)})
    ax = explorer.sliders["dt"].ax
    send(explorer.figure, "button_press_event", ax.transData.transform((0.5, 0.5)))
    for dt, verdict in (0.8, ": stable"), (1.0, "marginal"), (1.2, "unstable"):
        send(explorer.figure, "motion_notify_event", ax.transData.transform((dt, 0.5)))
        assert multipliers(explorer) == pytest.approx([1 - 2 * dt])
        assert verdict in words(explorer.panels.circle)
        w, image = drawn(explorer.panels.portrait, "one step").T
        assert image == pytest.approx(w - dt * (w**3 - w))
    send(explorer.figure, "motion_notify_event", ax.transData.transform((4, 0.5)))
    assert "largest size 7" in words(explorer.panels.circle) and "diverged" in words(explorer.panels.losses)


def test_fixed_points_move_merge_and_vanish():
    explorer = opened(Loss("w^3/3 - mu*w", weights=["w"]), dt=0.25)
    ax = explorer.panels.portrait
    slide(explorer, "mu", 0.64)
    assert drawn(ax, "minimum")[:, 0] == pytest.approx([0.8]) and drawn(ax, "maximum")[:, 0] == pytest.approx([-0.8])
    assert multipliers(explorer) == pytest.approx([1 - 0.25 * 1.6])
    slide(explorer, "mu", 0)
    assert [mark.kind for mark in explorer.portrait.marks] == ["saddle"] and not len(drawn(ax, "minimum"))
    slide(explorer, "mu", -0.5)
    assert not explorer.portrait.marks and not multipliers(explorer).size and not len(drawn(ax, "multipliers here"))
    assert "no fixed point was found" in words(explorer.panels.circle)


def test_clicks_start_runs_and_choose_points():
    explorer = opened(Loss("(x^2 - 1)^2/4 + y^2/4"), starts=[[-1.5, 1]])
    ax = explorer.panels.portrait
    click(ax, 0.5, 1)
    assert drawn(ax, "start") == pytest.approx(np.array([[-1.5, 1], [0.5, 1]]), abs=0.02)
    assert drawn(ax, "multipliers here") == pytest.approx(np.array([[1, 0]]))
    assert explorer.panels.losses.lines[-1].get_ydata()[0] == pytest.approx(9 / 64 + 1 / 4, abs=0.02)
    click(ax, 0.1, -0.1, MouseButton.RIGHT)
    assert multipliers(explorer) == pytest.approx([0.75, 1.5]) and "saddle at (0, 0)" in words(explorer.panels.circle)
    click(explorer.panels.circle, 0, 0)
    explorer.figure.canvas.widgetlock(object())  # as the toolbar does while it zooms
    click(ax, 1, 1)
    assert len(drawn(ax, "start")) == 2


def test_the_button_keeps_the_last_run_and_a_zoom_renews_the_picture():
    explorer = opened(DOUBLE_WELL)
    click(explorer.panels.clickable[1], -0.4, 0)
    click(explorer.clear.ax, 0.5, 0.5)
    assert drawn(explorer.panels.portrait, "start")[:, 0] == pytest.approx([-0.4], abs=0.01)
    explorer.panels.portrait.set_xlim(5, 7)
    explorer.figure.canvas.draw()
    assert drawn(explorer.panels.portrait, "one step")[[0, -1], 0].tolist() == [5, 7]


def test_a_method_is_chosen_and_its_symbol_gets_a_slider():
    explorer = opened(PITCHFORK, methods=[Momentum(BETA), Backtracking()])
    assert list(explorer.sliders) == ["dt", "beta", "mu"]
    choose(explorer, 1)
    slide(explorer, "beta", 0.64)
    assert multipliers(explorer) == pytest.approx(np.sort_complex(np.roots([1, -0.64, 0.64])))
    choose(explorer, 2)
    assert explorer.methods.ax.collections[0].get_facecolor()[:, 3].tolist() == [0, 0, 1]
    assert not multipliers(explorer).size and "no linearisation" in words(explorer.panels.circle)
    assert explorer.scene.runs[-1].outcome == "converged"


@pytest.mark.parametrize(
    "training",
    [
        Training(Loss("(tanh(x)^2 - mu/4)^2 + abs(y - 1) + y^2 + 1", weights=["x", "y"]), Momentum(BETA)),
        Training(Network([1, 1], "tanh").loss(Dataset([-1, 1], [-0.5, 0.5]), penalty=L2("mu/9")), Euler(), Cyclic()),
    ],
)
def test_sliders_and_clicks_never_compile(training, monkeypatch):
    compiled, compile_ir = [], machine.compile_ir
    monkeypatch.setattr(machine, "compile_ir", lambda *code: compiled.append(code) or compile_ir(*code))
    explorer = explore(training, 1e-3, params={"mu": 0}, box=(-2, 2), ranges={"dt": (1e-3, 1)}, show=False)
    assert compiled
    compiled.clear()
    for name, value in ("mu", 0.5), ("dt", 0.4), ("beta", 0.3), ("mu", 0.1):
        if name in explorer.sliders:
            before = explorer.panels.shown
            slide(explorer, name, value)
            assert explorer.panels.shown is not before
    click(explorer.panels.portrait, 1, 1)
    assert not compiled


@pytest.mark.parametrize(
    "loss, method, batches",
    [
        (AND, Euler(), Cyclic(order=[2, 0, 1, 3])),
        (AND, Euler(), Random(2)),
        (AND, Euler(), Shuffled(2)),
        (TANH, Euler(), Cyclic()),
        (DOUBLE_WELL, Adam(eps=1), None),
        (DOUBLE_WELL, DormandPrince(), None),
    ],
)
def test_the_multipliers_are_those_of_stability(loss, method, batches):
    explorer = opened(loss, method, batches)
    expected = stability(Training(loss, method, batches), explorer.scene.flow.point.weights).multipliers_at(0.5)
    assert np.poly(multipliers(explorer)) == pytest.approx(np.poly(expected))


@pytest.mark.parametrize(
    "loss, method, reason",
    [
        (Loss("abs(w - 1)"), Euler(), "on a kink"),
        (DOUBLE_WELL, AdamW(), "decay pulls"),
        (Loss("sqrt(w) + w^2"), Euler(), "no fixed point"),
    ],
)
def test_where_there_are_no_multipliers_it_says_why(loss, method, reason, monkeypatch):
    monkeypatch.setattr("dynamics.portraits.phase.fixed_points", lambda *_: ())  # only frames the view
    explorer = opened(loss, method)
    assert not multipliers(explorer).size and reason in words(explorer.panels.circle)


def test_an_implicit_step_is_not_said_to_rest_on_a_maximum():
    explorer = opened(DOUBLE_WELL, BackwardEuler(), dt=3)
    click(explorer.panels.portrait, 0.1, 0, MouseButton.RIGHT)
    assert "unstable" in words(explorer.panels.circle) and "another root" in words(explorer.panels.circle)


def test_on_a_curve_of_minima_the_multiplier_is_that_of_the_ringed_point():
    explorer = opened(PRODUCT, dt=0.55)
    click(explorer.panels.portrait, 1.5, 0.8)
    [(x, y)] = drawn(explorer.panels.portrait, "multipliers here")
    assert (x * y, x * x - y * y) == pytest.approx((1, 1.5**2 - 0.8**2), rel=0.03)  # the flow conserves x² - y²
    assert multipliers(explorer) == pytest.approx([1 - 0.55 * (x * x + y * y)])
    assert "1 neutral" in words(explorer.panels.circle)
    points, stable = (drawn(explorer.panels.portrait, name) for name in ("fixed points", "stable at this Δt"))
    assert points.prod(axis=1) == pytest.approx(1) and len(stable) == ((points**2).sum(axis=1) < 2 / 0.55).sum() > 0


def test_the_search_finds_what_the_exact_route_does():
    loss = Loss("(x^2 + y - a)^2 + (x + y^2 - 7)^2", weights=["x", "y"])
    explorer = opened(loss, dt=0.01, params={"a": 5}, box=(-5, 5))
    slide(explorer, "a", 11)
    found = sorted((*mark.at.round(6), mark.kind) for mark in explorer.portrait.marks)
    exact = fixed_points(loss, params={"a": 11})
    assert found == sorted((*np.array(point.weights, dtype=float).round(6), point.kind) for point in exact)


def test_a_slice_is_labelled_and_follows_its_point():
    explorer = opened(Network([2, 1]).loss(gate("and"), penalty=L2("mu")), params={"mu": 0}, plane=[0, 2])
    slide(explorer, "mu", 0.5)
    assert "slice, with paths projected, through (0.25, 0.25, -0.25)" in words(explorer.panels.portrait)
    assert drawn(explorer.panels.portrait, "minimum") == pytest.approx(np.array([[0.25, -0.25]]))
    assert "off the slice" in words(opened(AND, through=[0, 0, 0]).panels.circle)


def test_an_undefined_region_is_blank_and_a_run_in_it_fails():
    explorer = opened(Loss("x - log(x) + y^2"), box=(-2, 2))
    assert np.isnan(explorer.portrait.rate[:, explorer.portrait.x < 0]).all()
    click(explorer.panels.portrait, -1, 1)
    assert "failed" in words(explorer.panels.losses) and "minimum at (1, 0)" in words(explorer.panels.circle)


def test_kept_pixels_are_those_of_a_whole_redraw(tmp_path):
    explorer = opened(PITCHFORK)
    for name, value in ("mu", 2), ("dt", 0.2):
        slide(explorer, name, value)
        kept = pixels(explorer)
        explorer.figure.touch(0)
        explorer.figure.canvas.draw()
        assert (kept == pixels(explorer)).all()
    explorer.figure.savefig(tmp_path / "saved.png", dpi="figure")
    assert (np.array(Image.open(tmp_path / "saved.png")) != kept).any(axis=-1).mean() < 0.01  # but for the order


def test_names_stay_text():
    w, a = sympy.Symbol(r"$\bad{$"), sympy.Symbol(r"$\worse{$")
    explorer = opened(Loss((w - a) ** 2, weights=[w]), Momentum(a / 4))
    explorer.figure.canvas.draw()
    assert explorer.sliders[a.name].label.get_text() == a.name


@pytest.mark.parametrize(
    "options, remedy",
    [
        ({"show": True}, "still pictures; in Jupyter install ipympl and run %matplotlib widget"),
        ({"dt": -1}, "one positive number"),
        ({"dt": lambda k: 1 / k}, "not a schedule"),
        ({"params": {"nu": 1}}, "choose from mu"),
        ({"params": {"mu": [1, 2]}}, "one number"),
        ({"ranges": {"dt": (0, 1)}}, "0 < low < high"),
        ({"ranges": {"mu": (2, 1)}}, "low < high"),
        ({"methods": [Adam((BETA, 0.9))], "params": {"beta": 2}}, "does not allow beta = 2"),
        ({"methods": Euler()}, "list of methods"),
        ({"steps": 10**6}, "ask for fewer"),
    ],
)
def test_bad_input_names_the_remedy_and_leaves_no_figure(options, remedy):
    with pytest.raises(ValueError, match=remedy):
        explore(Training(PITCHFORK, Euler()), **{"show": False} | options)
    assert not pyplot.get_fignums()


def test_an_animation_has_a_frame_a_step(tmp_path):
    portrait = phase_portrait(Training(DOUBLE_WELL, Euler()), 0.5, starts=[0.15], steps=5)  # each step is long
    animate(portrait, tmp_path / "runs.gif")
    with Image.open(tmp_path / "runs.gif") as film:
        ink = []
        for index in range(film.n_frames):
            film.seek(index)
            red, _, blue = np.array(film.convert("RGB"), dtype=int).T
            ink.append((red - blue > 80).sum())
    assert len(ink) == 6 and (np.diff(ink) > 0).all()
    for result, name in (portrait, "runs.mp4"), (portrait, "missing/runs.gif"), (portrait.runs[0], "run.gif"):
        with pytest.raises(ValueError, match=r"Cannot write|cannot be animated"):
            animate(result, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["runs.gif"]


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problem = ["--loss", "(w^2 - mu)^2/4", "--param", "mu=2", "--steps", "2", "--animation", "runs.gif"]
    refused = CliRunner().invoke(app, ["explore", *problem])
    assert refused.exit_code == 2 and "dynamics portrait --animation" in refused.output

    def use():
        sliders = {ax.texts[0].get_text(): ax for ax in pyplot.gcf().axes[3:5]}
        assert sliders["mu"].get_xlim() == (0, 4) and sliders["mu"].texts[1].get_text() == "2"
        click(sliders["Δt"], 0.25, 0.5)

    monkeypatch.setattr(window, "_require_window", lambda: None)
    monkeypatch.setattr(pyplot, "show", use)
    used = CliRunner().invoke(app, ["explore", *problem, "--over", "mu=0:4", "--over", "dt=0.05:1.05"])
    assert "Euler, Δt = 0.25" in used.output and (tmp_path / "runs.gif").exists()
    (tmp_path / "runs.gif").unlink()
    assert CliRunner().invoke(app, ["portrait", *problem]).exit_code == 0 and (tmp_path / "runs.gif").exists()
