"""The subcommands for what happens past the bound. Each result can be drawn, saved and drawn again."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dynamics.cli.options import FigureFile, Json, Problem, one_method, option, reporting, subcommand
from dynamics.cli.output import Output, finish
from dynamics.cli.placement import Place

app = typer.Typer()

Steps = Annotated[int, option("The steps in each run (default 2000).", "N")]
Starts = Annotated[int, option("How many random starts (default 1).", "N")]
Over = Annotated[str, option("What to vary, and its range, such as dt=0.5:2 or mu=0:4.", "NAME=LOW:HIGH")]
MaybeOver = Annotated[str | None, option("Vary this, as in dt=0.5:2; add :log for equal ratios.", "NAME=LOW:HIGH")]
Count = Annotated[int | None, option("The values along each axis.", "N")]


def _axes(problem: Problem, texts: list[str], count: int, starts: int = 1) -> tuple[Any, dict[str, Any], Any]:
    """The study with the varied parameters left open, each axis's values, and Δt unless it is varied."""
    from dynamics.cli.reading import read_axis

    axes = dict(read_axis(text, count) for text in texts)
    study = one_method(problem, starts=starts, varied=list(axes))
    if any(name == "dt" or name.startswith("dt_") for name in axes):
        return study, axes, study.given_dt
    if study.given_dt is None and study.training.parameters:
        raise ValueError("With a parameter left open no step size can be chosen; give one with --dt.")
    return study, axes, study.dt_for(study.methods[0])


def _swept(name: str, problem: Problem, over: str | None, values: int | None, starts: int, **options: Any) -> Any:
    def analysis(dynamics: Any, **placement: Any) -> Any:
        study, axes, dt = _axes(problem, [over] if over else [], values or 400, starts)
        w = study.starts[0] if starts == 1 or problem.start else study.starts[:, None] if over else study.starts
        return getattr(dynamics, name)(
            study.training, w, axes.pop("dt", dt), params=axes, seed=study.seed, **options, **placement
        )

    return analysis


@app.command()
@subcommand
def classify(
    problem: Problem,
    output: Output,
    place: Place,
    steps: Steps = 2_000,
    starts: Starts = 1,
    over: MaybeOver = None,
    values: Count = None,
) -> str:
    """Converged, periodic, chaotic, escaping or diverged?"""
    return finish(_swept("classify", problem, over, values, starts, steps=steps), output, place)


@app.command()
@subcommand
def lyapunov(
    problem: Problem,
    output: Output,
    place: Place,
    count: Annotated[int, option("How many exponents (default 1).", "N")] = 1,
    steps: Steps = 2_000,
    starts: Starts = 1,
    over: MaybeOver = None,
    values: Count = None,
) -> str:
    """Lyapunov exponents."""
    return finish(_swept("lyapunov", problem, over, values, starts, steps=steps, count=count), output, place)


@app.command()
@subcommand
def orbits(
    problem: Problem, output: Output, period: Annotated[int, option("Their period (default 2).", "N")] = 2
) -> str:
    """Periodic orbits; without --dt, as formulas."""

    def analysis(dynamics: Any) -> Any:
        study = one_method(problem)
        return dynamics.periodic_orbits(study.training, period, study.given_dt, box=study.box, seed=study.seed)

    return finish(analysis, output)


@app.command()
@subcommand
def diagram(
    problem: Problem,
    output: Output,
    over: Over = "",
    quantity: Annotated[str | None, option("A weight, or loss (default: the first weight).", "NAME")] = None,
    values: Count = None,
) -> str:
    """Draw an orbit diagram, by default in diagram.png."""

    def analysis(dynamics: Any) -> Any:
        study, axes, dt = _axes(problem, [over], values or 1_000)
        [(name, along)] = axes.items()
        return dynamics.orbit_diagram(
            study.training, study.starts[0], along, name, dt=dt, quantity=quantity, seed=study.seed
        )

    return finish(analysis, output.drawn_by_default("diagram.png"))


@app.command()
@subcommand
def branches(
    problem: Problem,
    output: Output,
    over: Over = "",
    max_period: Annotated[int, option("The longest doubled orbit to follow (default 8).", "N")] = 8,
) -> str:
    """Follow a fixed point (--start, or the lowest minimum) through its bifurcations."""

    def analysis(dynamics: Any) -> Any:
        study, axes, dt = _axes(problem, [over], 2)
        [(name, ends)] = axes.items()
        start = study.starts[0]
        if problem.start is None:
            known = {x: ends[0] for x in study.loss.parameters if x.name == name}
            start = next(iter(dynamics.fixed_points(study.loss, study.box, params=known)), start)
        return dynamics.continuation(study.training, start, ends, name, dt=dt, max_period=max_period)

    return finish(analysis, output)


@app.command()
@subcommand
def basins(
    problem: Problem,
    output: Output,
    place: Place,
    plane: Annotated[
        str | None, option("The two weights to vary, if there are more; --start holds the rest.", "A,B")
    ] = None,
    steps: Steps = 2_000,
    values: Count = None,
) -> str:
    """Draw the basins over --box (default -3,3), by default in basins.png."""

    def analysis(dynamics: Any, **placement: Any) -> Any:
        from dynamics.cli.methods import split

        study, _, dt = _axes(problem, [], 2)
        options = {"plane": plane and split(plane), "through": study.starts[0], "seed": study.seed}
        return dynamics.basins(
            study.training, study.box or (-3, 3), dt, steps=steps, resolution=values or 257, **options, **placement
        )

    return finish(analysis, output.drawn_by_default("basins.png"), place)


@app.command("map")
@subcommand
def trainability(
    problem: Problem,
    output: Output,
    place: Place,
    over: Annotated[
        list[str] | None, option("Twice: dt, a parameter, a weight, scale, or dt_1 for a layer.", "NAME=LOW:HIGH[:log]")
    ] = None,
    steps: Steps = 2_000,
    values: Count = None,
) -> str:
    """Draw where training works over two settings, by default in map.png."""

    def analysis(dynamics: Any, **placement: Any) -> Any:
        if len(over or ()) != 2:
            raise ValueError("A map has two axes; give --over twice, as in --over dt=0.01:10:log --over scale=0.1:3.")
        study, axes, dt = _axes(problem, over or [], values or 257)
        return dynamics.trainability(
            study.training, study.starts[0], dynamics.grid(**axes), steps=steps, dt=dt, seed=study.seed, **placement
        )

    return finish(analysis, output.drawn_by_default("map.png"), place)


@app.command()
@subcommand
def largest_dt(
    problem: Problem,
    output: Output,
    place: Place,
    share: Annotated[float, option("The part of the starts that must train (default 0.5).", "PART")] = 0.5,
    target_loss: Annotated[
        float | None, option("A run trains on reaching this loss (default: on converging).", "VALUE")
    ] = None,
    steps: Steps = 2_000,
    starts: Starts = 1,
) -> str:
    """The largest step size that trains."""

    def analysis(dynamics: Any, **placement: Any) -> Any:
        study = one_method(problem, starts=starts)
        return dynamics.largest_trainable_dt(
            study.training,
            study.starts,
            steps=steps,
            share=share,
            target_loss=target_loss,
            seed=study.seed,
            **placement,
        )

    return finish(analysis, output, place)


@app.command()
@subcommand
def modified_flow(problem: Problem, output: Output, order: Annotated[int, option("1 (default) or 2.", "N")] = 1) -> str:
    """The flow that a method really follows."""

    def analysis(dynamics: Any) -> Any:
        study = one_method(problem)
        start = study.starts[0] if output.figure or problem.start else None
        return dynamics.modified_flow(study.training, order, start=start, time=problem.time or 1.0)

    return finish(analysis, output)


@app.command()
@reporting
def show(
    file: Annotated[Path, typer.Argument(help="Written by --save.")], figure: FigureFile = None, json: Json = False
) -> str:
    """Print or draw a saved result again."""
    return finish(lambda dynamics: dynamics.load(file), Output(figure, None, json))
