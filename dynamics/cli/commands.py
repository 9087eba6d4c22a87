"""The subcommands. Each gives the text to print."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from dynamics.cli import beyond, curvature
from dynamics.cli.files import FIGURE_FORMATS, animate, check_output, draw
from dynamics.cli.options import FigureFile, Json, Problem, dumps, one_method, option, study_of, subcommand
from dynamics.writing import write

app = typer.Typer(
    help="Neural-network training as a dynamical system. Start with: dynamics analyze --gate and",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

app.add_typer(beyond.app)
app.add_typer(curvature.app)

Plane = Annotated[str | None, option("The two weights to show, if there are more.", "A,B")]
Through = Annotated[str | None, option("The weights that the slice holds (default: the lowest fixed point).", "W1,W2")]

_ANALYZED = ("euler", "rk4", "backward_euler")
_COMPARED = ("euler", "rk4", "backward_euler", "dormand_prince", "momentum", "nesterov", "rmsprop", "adam", "bfgs")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"training-dynamics {version('training-dynamics')}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


@app.command()
@subcommand
def analyze(
    problem: Problem,
    report: Annotated[Path | None, option("Also write one self-contained HTML page.", "FILE.html")] = None,
    table: Annotated[Path | None, option("Also write the weights, with the columns they join.", "FILE.csv")] = None,
    steps: Annotated[int | None, option("How many steps to take, in place of --time.", "N")] = None,
    json: Json = False,
) -> str:
    """The update equation, the fixed points, the stable step sizes, and runs."""
    from dynamics.report.columns import weights_table
    from dynamics.report.data import study_data
    from dynamics.report.summary import summary

    check_output(report, (".html", ".htm"))
    check_output(table, (".csv",))
    if table and problem.data and table.exists() and problem.data.exists() and table.samefile(problem.data):
        raise ValueError(f"--table would overwrite the data in {table}; name another file.")
    study = replace(study_of(problem, _ANALYZED), given_steps=steps)
    if study.is_large and not problem.method:
        study = replace(study, methods=study.methods[:1])
    text, notes = dumps(**study_data(study)) if json else summary(study), []
    if report:
        from dynamics.report.page import page

        write(report, page(study).encode())
        notes.append(f"The report is in {report}.")
    if table:
        write(table, weights_table(study))
        notes.append(f"The weights are in {table}.")
    return text if json else "\n\n".join([text, *notes])


@app.command()
@subcommand
def derive(
    problem: Problem, latex: Annotated[bool, option("Print LaTeX.", None, "--latex")] = False, json: Json = False
) -> str:
    """From the loss to the flow and one step."""
    from dynamics.report.summary import section, update
    from integrators.contract import label

    study = one_method(problem)
    derivation, equations = study.loss.derivation, update(study)
    if json:
        return dumps(derivation=derivation, update=list(equations))
    if latex:
        return f"{derivation.latex}\n{equations.latex}"
    return f"{derivation}\n\n{section(f'One step of {label(study.methods[0])}, where f is the flow', equations)}"


@app.command("fixed-points")
@subcommand
def fixed_points(problem: Problem, json: Json = False) -> str:
    """Where training can end."""
    from dynamics.report.findings import findings
    from dynamics.report.summary import fixed_points_text

    study = study_of(problem)
    if json:
        return dumps(fixed_points=study.points, **{finding.key: finding.result for finding in findings(study)})
    return fixed_points_text(study)


@app.command()
@subcommand
def stability(
    problem: Problem,
    at: Annotated[str | None, option("The fixed point's weights (default: each minimum).", "W1,W2")] = None,
    solve_for: Annotated[str | None, option("Also give this parameter's stable range.", "NAME")] = None,
    figure: FigureFile = None,
    json: Json = False,
) -> str:
    """The multipliers, and the step sizes at which a fixed point attracts."""
    import dynamics
    from dynamics.cli.reading import values
    from dynamics.equilibria.local.describe import is_large
    from dynamics.report.summary import verdict_sentence
    from dynamics.results import show_set

    check_output(figure, FIGURE_FORMATS)
    study = study_of(problem)
    points = [values(at)] if at is not None else [study.starts[0]] if is_large(study.loss) else study.minima
    results = [
        dynamics.stability(dynamics.Training(study.loss, m, study.batches), p) for p in points for m in study.methods
    ]
    dt = study.given_dt if isinstance(study.given_dt, float) else None
    texts, entries = [], []
    for result in results:
        lines = [str(result)]
        entry: dict[str, Any] = {"point": result.point, "stability": result}
        if dt and not result.parameters:
            lines.append(verdict_sentence(result, dt))
            entry["verdict"] = result.verdict(dt)
        if solve_for:
            entry["stable_range"] = stable = result.stable_range(solve_for, dt)
            lines.append(f"It is stable for {show_set(stable, solve_for)}.")
        texts.append("\n  ".join(lines))
        entries.append(entry)
    drawn = draw(results[0], figure, dt=dt) if results else ""
    return dumps(results=entries) if json else ("\n\n".join(texts) or study.answer) + drawn


@app.command()
@subcommand
def simulate(
    problem: Problem,
    steps: Annotated[int | None, option("How many steps to take, in place of --time.", "N")] = None,
    tol: Annotated[float | None, option("Stop once this close to a fixed point.", "VALUE")] = None,
    figure: FigureFile = None,
    json: Json = False,
) -> str:
    """One run."""
    import dynamics

    check_output(figure, FIGURE_FORMATS)
    study = one_method(problem)
    time = study.time_alone(study.methods[0]) if steps is None else problem.time
    dt = study.dt_for(study.methods[0])
    run = dynamics.simulate(study.training, study.starts[0], dt, steps=steps, time=time, tol=tol, seed=study.seed)
    drawn = draw(run, figure)
    return dumps(run=run) if json else f"{run}{drawn}"


@app.command()
@subcommand
def portrait(
    problem: Problem,
    figure: Annotated[Path, option("A PNG, SVG or PDF file (default portrait.png).", "FILE")] = Path("portrait.png"),
    plane: Plane = None,
    through: Through = None,
    steps: Annotated[int, option("The steps in each run (default 40).", "N")] = 40,
    animation: Annotated[Path | None, option("Also write the runs step by step.", "FILE.gif")] = None,
    json: Json = False,
) -> str:
    """Draw the flow, its fixed points and the method's steps."""
    check_output(figure, FIGURE_FORMATS)
    check_output(animation, (".gif",))
    study = one_method(problem)
    result = study.portrait(steps=steps, **_framing(problem, study, plane, through))
    drawn = draw(result, figure) + animate(result, animation)
    return dumps(portrait=result) if json else f"{result}{drawn}"


@app.command()
@subcommand
def explore(
    problem: Problem,
    over: Annotated[
        list[str] | None, option("The range of the slider for dt or a parameter. Repeat it.", "NAME=LOW:HIGH")
    ] = None,
    plane: Plane = None,
    through: Through = None,
    steps: Annotated[int, option("The steps in each run (default 60).", "N")] = 60,
    animation: Annotated[Path | None, option("When the window closes, write its runs.", "FILE.gif")] = None,
) -> str:
    """A live portrait in a window, with a slider for Δt and for each --param."""
    import dynamics
    from dynamics.cli.reading import read_axis, read_params

    check_output(animation, (".gif",))
    if problem.time is not None:
        raise ValueError("The explorer's runs have a number of steps, not a time; give --steps.")
    params, ranges = read_params(problem.param or []), dict(read_axis(text, 2) for text in over or ())
    study = study_of(replace(problem, param=None), varied=[*params, *ranges])  # the parameters stay symbols
    explorer = dynamics.explore(
        study.training,
        study.given_dt,
        methods=study.methods[1:] or None,
        params=params,
        ranges={name: ends.tolist() for name, ends in ranges.items()},
        box=study.box,
        steps=steps,
        seed=study.seed,
        **_framing(problem, study, plane, through),
    )
    return f"{explorer.portrait}{animate(explorer.portrait, animation)}"


def _framing(problem: Problem, study: Any, plane: str | None, through: str | None) -> dict[str, Any]:
    from dynamics.cli.methods import split
    from dynamics.cli.reading import numbers

    return {
        "plane": plane and split(plane),
        "through": None if through is None else numbers(through, "--through"),
        "starts": None if problem.start is None else study.starts,
    }


@app.command()
@subcommand
def compare(
    problem: Problem,
    starts: Annotated[int, option("How many random starts (default 256).", "N")] = 256,
    figure: Annotated[
        Path | None, option("A PNG, SVG or PDF file (default comparison.png; none with --json).", "FILE")
    ] = None,
    json: Json = False,
) -> str:
    """Methods side by side over many starts."""
    figure = figure if figure or json else Path("comparison.png")
    check_output(figure, FIGURE_FORMATS)
    study = study_of(problem, _COMPARED, starts)
    if study.batches and not problem.method:
        study = replace(study, methods=[method for method in study.methods if not method.adaptive])
    drawn = draw(study.comparison, figure)
    return dumps(comparison=study.comparison) if json else f"{study.comparison}{drawn}"
