"""The options that the subcommands share."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

BAD_INPUT = 2

# The library's messages name its keyword arguments; here they name the options.
_SPELLINGS = {
    "pass it as in params={'": "pass --param ",
    "': 1}": "=1",
    "params=": "--param",
    "make the last activation logistic or softmax": "add --output-activation logistic, or softmax for several classes",
    "classes=True": "--classes",
    "checkpoint=": "--checkpoint",
    "drop=": "--drop",
    "sheet=": "--sheet",
    "steps=": "--steps",
    "time=": "--time",
    "dt=.": "--dt.",
    "fixed_points(loss)": "dynamics fixed-points",
    "animate(phase_portrait(...), 'runs.gif')": "dynamics portrait --animation runs.gif",
    "in Jupyter install ipympl and run %matplotlib widget first, elsewhere ": "",
    "use phase_portrait": "use dynamics portrait",
    "with simulate": "with dynamics simulate",
    "choose the input columns by name": "choose the inputs with --columns",
    "choose the inputs by name": "choose the inputs with --columns",
}


def option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


@dataclass(frozen=True)
class Problem:
    gate: Annotated[
        str | None, option("A logic gate, such as and, xor or not, or a truth table such as 0110.", "NAME")
    ] = None
    data: Annotated[Path | None, option("A table with a header: CSV, TSV, xlsx, Parquet or npz.", "FILE")] = None
    loss: Annotated[str | None, option("A formula, such as '(x*y - 1)^2/2'.", "FORMULA")] = None
    inputs: Annotated[int | None, option("The gate's number of inputs (default 2).", "N")] = None
    encoding: Annotated[str | None, option("The gate's values for false and true (default -1,1).", "F,T")] = None
    targets: Annotated[str | None, option("The gate's targets, such as -0.9,0.9 (default: the encoding).", "F,T")] = (
        None
    )
    target: Annotated[list[str] | None, option("The file's column to predict. Repeat it for several.", "COLUMN")] = None
    columns: Annotated[str | None, option("The file's input columns (default: all the others).", "A,B")] = None
    drop: Annotated[str | None, option("The file's columns to leave out.", "A,B")] = None
    sheet: Annotated[str | None, option("The workbook's sheet.", "NAME")] = None
    classes: Annotated[bool, option("The target's numbers are class labels.", None, "--classes")] = False
    standardize: Annotated[bool, option("Scale each input to mean 0 and deviation 1.", None, "--standardize")] = False
    weights: Annotated[
        str | None, option("The formula's weights (default: each symbol that --param does not set).", "A,B")
    ] = None
    param: Annotated[list[str] | None, option("A parameter's value. Repeat it for several.", "NAME=VALUE")] = None
    hidden: Annotated[str | None, option("The sizes of the hidden layers, such as 2 or 4,4.", "SIZES")] = None
    activation: Annotated[
        str | None, option("Of the hidden layers: a name or a formula in r (default tanh).", "NAME")
    ] = None
    output_activation: Annotated[str | None, option("Of the last layer (default identity).", "NAME")] = None
    tau: Annotated[str | None, option("The relaxation of logistic and softplus (default 1).", "VALUE")] = None
    no_bias: Annotated[bool, option("Leave the biases out.", None, "--no-bias")] = False
    cost: Annotated[
        str | None,
        option(
            "half_squared_error (default), squared_error, cross_entropy, or a formula in output and target.", "NAME"
        ),
    ] = None
    l1: Annotated[str | None, option("The strength of an L1 penalty.", "VALUE")] = None
    l2: Annotated[str | None, option("The strength of an L2 penalty.", "VALUE")] = None
    method: Annotated[
        list[str] | None,
        option("Such as euler (default), rk4, adam or 'momentum(0.5)'. Repeat it for several.", "NAME"),
    ] = None
    batches: Annotated[str | None, option("cyclic, random or shuffled (default: all rows at each step).", "ORDER")] = (
        None
    )
    batch_size: Annotated[int | None, option("The rows in a batch (default 1).", "N")] = None
    dt: Annotated[
        str | None,
        option(
            "The step size, or a schedule in k such as '0.1/(1 + k)' (default: a safe one).", "VALUE", "--dt", "--lr"
        ),
    ] = None
    time: Annotated[float | None, option("How long runs last (default: long enough to settle).", "T")] = None
    start: Annotated[str | None, option("The weights that runs start from (default: random).", "W1,W2")] = None
    box: Annotated[
        list[str] | None, option("The range of the weights to look in. Repeat it for one a weight.", "LOW,HIGH")
    ] = None
    seed: Annotated[int, option("Seeds starts, batches and searches (default 0).", "N")] = 0


Json = Annotated[bool, option("Print JSON in place of text.", None, "--json")]
FigureFile = Annotated[Path | None, option("Draw it into a PNG, SVG or PDF file.", "FILE")]


def reporting(function: Callable[..., str]) -> Callable[..., None]:
    """Print the function's text, and turn bad input into one line."""

    @functools.wraps(function)
    def run(**given: Any) -> None:
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        try:
            typer.echo(function(**given))
        except ValueError as error:
            message = functools.reduce(lambda text, pair: text.replace(*pair), _SPELLINGS.items(), str(error))
            typer.echo(f"Error: {message}", err=True)
            raise typer.Exit(BAD_INPUT) from None

    return run


def subcommand(function: Callable[..., str]) -> Callable[..., None]:
    """As `reporting`. A parameter that is a dataclass, such as `Problem`, gives an option for each of its fields."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {name: x.annotation for name, x in own.items() if is_dataclass(x.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    parameters = [field for name, x in own.items() for field in fields.get(name, {name: x}).values()]

    def run(**given: Any) -> str:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields[name]})
        return function(**given)

    run.__name__, run.__doc__ = function.__name__, function.__doc__
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return reporting(run)


def study_of(problem: Problem, *args: Any, **options: Any) -> Any:
    from dynamics.cli.reading import read_study

    return read_study(problem, *args, **options)


def one_method(problem: Problem, **options: Any) -> Any:
    study = study_of(problem, **options)
    if len(study.methods) > 1:
        raise ValueError("This subcommand takes one --method; for several, use dynamics compare.")
    return study


def dumps(**contents: Any) -> str:
    from dynamics.report import data

    return data.dumps(contents)
