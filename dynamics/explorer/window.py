"""The explorer's window: its controls, and what they set."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.backend_bases import MouseButton
from matplotlib.backends.registry import BackendFilter, backend_registry
from matplotlib.widgets import Button, RadioButtons

from dynamics.equilibria.local.describe import is_large
from dynamics.explorer import sliders
from dynamics.explorer.layers import LayeredFigure
from dynamics.explorer.panels import Panels
from dynamics.explorer.scene import Scene, Settings, Stage
from dynamics.figures.style import BLUE
from dynamics.portraits.phase import Portrait, framed, gentle_step
from dynamics.runs.programs import compiles
from dynamics.training import Training
from integrators import RK4, Adam, Backtracking, BackwardEuler, DormandPrince, Euler, Method, Momentum
from integrators.contract import label
from symbolic.formulas.names import alphabetical, by_name, name_of, symbols_by_name, values_for
from symbolic.formulas.numbers import whole
from symbolic.loss import Params

METHODS = (Euler(), RK4(), BackwardEuler(), DormandPrince(), Momentum(), Adam(), Backtracking())
_MAX_RUNS, _MAX_STEPS = 12, 10_000
_WIDTH, _PANELS, _ROW = 12.0, 5.7, 0.22  # inches
_HINT = "Click to start a run. Right-click a fixed point for its multipliers."
_NO_WINDOW = (
    "The explorer needs a live Matplotlib backend, and {cause}; in Jupyter install ipympl and run "
    "%matplotlib widget first, elsewhere use a desktop with Tk or Qt, or write a file with "
    "animate(phase_portrait(...), 'runs.gif')."
)


def explore(
    training: Training,
    dt: Any = None,
    *,
    methods: Sequence[Method] | None = None,
    params: Params = None,
    ranges: Mapping[Any, Any] | None = None,
    box: Any = None,
    starts: Any = None,
    steps: int = 60,
    plane: Sequence[Any] | None = None,
    through: Any = None,
    seed: int = 0,
    show: bool = True,
) -> "Explorer":
    """Open a live phase portrait, beside the multipliers and the loss curve. In a script, wait until it is closed.

    Δt and each parameter get a slider, which starts at `dt` or `params` and spans its `(low, high)` in `ranges`.
    `methods` are offered beside the training's own. The rest is as for `phase_portrait`. With `show=False` the
    figure is only made, on any backend.
    """
    trainings = _trainings(training, methods)
    if whole(steps, "steps") > _MAX_STEPS:
        raise ValueError(f"The explorer draws up to {_MAX_STEPS:,} steps of a run; ask for fewer, or use simulate.")
    loss, offered = training.loss, [each.method for each in trainings.values()]
    symbols = alphabetical(symbols_by_name(x for each in trainings.values() for x in each.parameters).values())
    given, ranges = by_name(params, symbols), dict(ranges or {})
    step_ends = next((ranges.pop(key) for key in list(ranges) if name_of(key) == "dt"), None)
    ends = {name: sliders.read_range(x, name) for name, x in by_name(ranges, symbols).items()}
    scales = {x: sliders.parameter(x, given.get(x), ends.get(x), offered) for x in map(name_of, symbols)}
    span = None if step_ends is None else sliders.read_range(step_ends, "dt")
    if callable(dt) or getattr(dt, "free_symbols", None):
        raise ValueError("The explorer's Δt is a slider, not a schedule; give one number, or use phase_portrait.")
    dt = None if dt is None else sliders.number(dt, "dt")
    if show:
        _require_window()

    values = {name: value for name, (value, _) in scales.items()}
    at_first = loss.subs(values_for(values, loss.parameters))
    view, points, begin = framed(at_first, box, starts, plane, through, None)
    if not len(begin):
        raise ValueError("The explorer needs a start; give at least one, or leave the starts out.")
    if dt is None:
        dt = getattr(training.method, "natural_dt", None) or gentle_step(at_first, np.vstack([begin, view.centre]))
        dt = float(np.clip(dt, *span) if span else dt)
    # Far from the fixed points the loss may call for tiny steps; the slider must still reach their bound.
    at_rest = gentle_step(at_first, np.array([points[0].weights if points else view.centre], dtype=float))
    explorer = Explorer(
        Stage(steps, seed, slice_follows=loss.size > 2 and through is None and bool(loss.parameters)),
        Settings(training, dt, values, view, begin, None),
        trainings,
        {"dt": (dt, span or sliders.step_range(dt, at_rest, offered))} | scales,
    )
    if show:
        pyplot.show()
    return explorer


def _trainings(training: Training, methods: Sequence[Method] | None) -> dict[str, Training]:
    """One for each method on offer, by its label."""
    if not isinstance(training, Training):
        raise ValueError("explore takes a Training; pass Training(loss, Euler()).")
    if is_large(training.loss) or not compiles(training.loss):
        raise ValueError("This loss is too large, or has no formulas, to be explored live; use track instead.")
    if methods is None:
        methods = [m for m in METHODS if type(m) is not type(training.method) and not (training.batches and m.adaptive)]
    if not isinstance(methods, Sequence):
        raise ValueError(f"{methods!r} is not a list of methods; give one such as [RK4(), Momentum()].")
    trainings = {label(training.method): training}
    for other in (replace(training, method=method) for method in methods):
        if other not in trainings.values():
            name = label(other.method)
            trainings[f"{name} ({len(trainings) + 1})" if name in trainings else name] = other
    return trainings


def _require_window() -> None:
    try:
        pyplot.switch_backend(pyplot.get_backend())  # a backend that was asked for by name is not loaded until now
    except ImportError as error:
        raise ValueError(_NO_WINDOW.format(cause=f"the chosen one does not load ({error})")) from None
    backend = pyplot.get_backend().lower()
    if "inline" in backend or backend in backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE):  # type: ignore[no-untyped-call]
        cause = "the inline one" if "inline" in backend else f"{backend}, which is used where there is no display,"
        raise ValueError(_NO_WINDOW.format(cause=f"{cause} only draws still pictures"))


class Explorer:
    """`sliders` (by name, with "dt") and `methods` are Matplotlib's widgets. `scene` is what they now call for."""

    def __init__(
        self,
        stage: Stage,
        first: Settings,
        trainings: Mapping[str, Training],
        scales: Mapping[str, tuple[float, sliders.Range]],
    ) -> None:
        scene = stage.scene(first)  # before there is a window to be left behind by an error
        self._stage, self._settings, self._trainings = stage, first, list(trainings.values())
        rows = max(1.3 * len(scales) + 2, len(trainings)) + 1
        height = _PANELS + _ROW * rows
        figure = pyplot.figure(figsize=(_WIDTH, height), dpi=82, layout="none", FigureClass=LayeredFigure)
        assert isinstance(figure, LayeredFigure) and figure.canvas.manager
        figure.canvas.manager.set_window_title("dynamics explore")
        figure.set_visible(False)  # each widget asks for a picture as it is made
        self.figure, row = figure, _ROW / height
        self.panels = Panels(figure, rows * row, scene, stage.steps)

        self.sliders = {}
        for index, (name, scale) in enumerate(scales.items()):
            ax = figure.add_axes((0.1, (rows - 1.7 - 1.3 * index) * row, 0.42, row))
            self.sliders[name] = slider = sliders.slider(ax, name, *scale)
            slider.on_changed(lambda _: self._set())
            slider.drawon = False  # it would ask for the picture before it has its new value
        ax = figure.add_axes((0.65, (rows - 0.6 - len(trainings)) * row, 0.33, len(trainings) * row), frameon=False)
        names = [textwrap.shorten(name, 45, placeholder="…") for name in trainings]
        self.methods = RadioButtons(ax, names, useblit=False, radio_props={"s": 70, "facecolor": BLUE})
        for text in self.methods.labels:
            text.set(parse_math=False, x=0.175)  # no gap beside its button, where a click would be lost
        self.methods.on_clicked(lambda _: figure.touch(0))
        self.methods.on_clicked(lambda _: self._set())
        self.methods.drawon = False
        ax = figure.add_axes((0.88, 0.6 * row, 0.1, 1.3 * row), zorder=1)
        self.clear = Button(ax, "Keep last run", color="0.92", hovercolor="0.92", useblit=False)
        self.clear.on_clicked(lambda _: self._set(starts=self._settings.starts[-1:]))
        figure.text(0.065, 0.8 * row, _HINT, color="0.35", fontsize=9)

        figure.canvas.mpl_connect("button_press_event", self._clicked)
        # Callbacks are held weakly, so this is also what keeps the explorer alive for as long as its figure.
        figure.refresh = lambda: self.panels.draw(self.scene, sliders.moving_parts(self.sliders))
        figure.refresh()
        figure.set_visible(True)

    @property
    def scene(self) -> Scene:
        """The fixed point under the ring as `.flow.point`, its `.multipliers`, and the `.runs`."""
        params = {name: float(slider.val) for name, slider in self.sliders.items()}
        ax, view = self.panels.portrait, self._settings.view
        limits = tuple((min(ends), max(ends)) for ends in (ax.get_xlim(), ax.get_ylim())[: len(view.axes)])
        training, dt = self._trainings[self.methods.index_selected], params.pop("dt")
        return self._stage.scene(
            self._settings._replace(training=training, dt=dt, params=params, view=replace(view, limits=limits))
        )

    @property
    def portrait(self) -> Portrait:
        """The portrait as it stands, for `plot` or `animate`."""
        return self.scene.portrait

    def _clicked(self, event: Any) -> None:
        pixel = event.x, event.y  # `event.inaxes` misses the phase line, which is an inset
        ax = next((ax for ax in self.panels.clickable if ax.bbox.contains(*pixel)), None)
        if ax is None or event.dblclick or self.figure.canvas.widgetlock.locked():  # as while the toolbar zooms
            return
        view, starts = self.panels.shown.flow.view, self._settings.starts
        place = view.lift([ax.transData.inverted().transform(pixel)[: len(view.axes)]])
        if event.button is MouseButton.LEFT:
            self._set(starts=np.vstack([starts[len(starts) >= _MAX_RUNS :], place]), target=None)
        elif event.button is MouseButton.RIGHT:
            self._set(target=place[0])

    def _set(self, **changes: Any) -> None:
        self._settings = self._settings._replace(**changes)
        self.figure.canvas.draw_idle()

    def __repr__(self) -> str:
        return f"Explorer of {self._settings.training.loss}"
