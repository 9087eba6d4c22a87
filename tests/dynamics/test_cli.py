import json
import re
import shlex
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from dynamics.cli.commands import app
from tests.problems import DATA


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(line):
    return CliRunner().invoke(
        app, shlex.split(line.replace("IRIS", shlex.quote(str(DATA / "iris.csv")))), catch_exceptions=False
    )


def run(line):
    result = invoke(line)
    assert result.exit_code == 0, result.output
    return result.stdout


def data(line):
    return json.loads(run(line + " --json"))


def test_the_summary_leads_with_the_answer():
    assert run("analyze --gate and").startswith("Euler converges for 0 < Δt < 2; fastest at Δt = 1.\n")
    assert "sink, and runs alternate" in run("analyze --gate and --dt 1.5")


def test_xor():
    bounds = data("analyze --gate xor --hidden 2 --activation tanh")["bounds"]
    limits = [entry["methods"][0]["max_dt"] for entry in bounds]
    assert all(entry["point"]["loss"] < 1e-20 and entry["point"]["kind"] == "minimum" for entry in bounds)
    assert len(set(limits)) >= 3 and max(limits) <= 1.2792


def test_a_curve_of_minima():
    text = run("analyze --loss '(x*y - 1)^2/2'")
    assert text.startswith("Euler converges for 0 < Δt < 2/(x^2 + y^2) on the curve of minima x*y = 1.")
    assert re.search(r"saddle .* \(0, 0\)", text)


def test_iris():
    assert data("analyze --data IRIS --target petal_width")["max_dt"] == pytest.approx(0.032985996427)


def test_parameters_and_weights():
    assert data("analyze --loss 'k*(b - 1)^2/2 + a^2/2' --param k=4")["weights"] == ["a", "b"]
    symbolic = data("analyze --loss 'k*w^2/2' --weights w")
    assert (symbolic["max_dt_exact"], symbolic["comparison"]) == ("2/k", None)
    assert "0 < k < 4" in run("stability --loss 'k*w^2/2' --weights w --solve-for k --dt 0.5")


@pytest.mark.parametrize(
    "problem",
    [
        "--gate and --output-activation logistic --cost cross_entropy --l2 0.01",
        "--gate not --output-activation tanh --no-bias",
        "--gate or --batches cyclic",
        "--gate xor --hidden 2 --activation relu --l1 0.001 --method adam",
        "--loss 'w - log(w)' --method 'momentum(0.5)' --method bfgs",
        "--loss 'w'",
        "--loss 'a*w^2' --weights w",
    ],
)
def test_the_report_is_one_offline_page(problem, tmp_path):
    run(f"analyze {problem} --report out.html")
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "<math" in page and ("data:image/png" in page) == ("--weights" not in problem)
    assert not re.search(r"https?:|<script|<link", page)
    assert [path.name for path in tmp_path.iterdir()] == ["out.html"]


def test_users_text_stays_text_in_the_report():
    import sympy

    from dynamics.report.page import page
    from dynamics.report.study import Study
    from integrators import Euler
    from symbolic import Loss
    from tests.problems import starts

    assert "<script>" not in page(Study(Loss(sympy.Symbol("<script>") ** 2), [Euler()], starts(1, 1)))


def test_the_parts(tmp_path):
    assert "delta1_1 = r1" in run("derive --gate and")
    assert r"\begin{align*}" in run("derive --gate and --latex")
    assert len(data("fixed-points --loss '(w^2 - 1)^2'")["fixed_points"]["points"]) == 3
    [entry] = data("stability --gate and --at 1/2,1/2,-1/2 --method 'nesterov(momentum=0.5)' --dt 2")["results"]
    assert (entry["stability"]["max_dt_exact"], entry["verdict"]) == ("3/2", "saddle")
    assert data("simulate --loss w^2/2 --start 1 --dt '1/(2 + k)' --steps 3")["run"]["weights"] == pytest.approx([0.25])
    run("portrait --loss '(x*y - 1)^2/2' --figure p.svg")
    assert b"<svg" in (tmp_path / "p.svg").read_bytes()


@pytest.mark.parametrize(
    ("problem", "phrases"),
    [
        (
            "--loss '(a*b - 1)^2/2' --dt 0.5",
            ["a*b = 1", "stable where a^2 + b^2 < 4", "a^2 - b^2", "cannot raise the loss"],
        ),
        ("--gate and --inputs 3", ["7 right, 1 tied", "They are linearly separable"]),
        ("--gate not --output-activation tanh --no-bias", ["no fixed point", "-0.25*log(t)", "2 right"]),
        ("--gate xor --hidden 2", ["5-dimensional", "1.5635, approached", "tends to 1/4", "not linearly separable"]),
        ("--gate xor --hidden 2 --activation relu", ["hold weights that fit every row", "while"]),
        ("--loss '-cos(w)' --box -1,7", ["certified", "all the fixed points in the box"]),
        ("--loss 'sin(a*b)' --box -2,2", ["undecided"]),
    ],
)
def test_fixed_points_in_words_and_as_data(problem, phrases):
    text = " ".join(run(f"fixed-points {problem}").split())
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert data(f"fixed-points {problem}")["format"] == 1


WELL = "--loss '(w^2 - mu)^2/4' --param mu=1"


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        (f"classify {WELL} --start 0.3 --dt 1.1", "period 2"),
        (f"classify {WELL} --over dt=0.5:2.1 --starts 3 --values 20", "60 runs"),
        (f"lyapunov {WELL} --start 0.3 --dt 2 --steps 50000", "1.098"),
        (f"orbits {WELL} --dt 1.1", "(0.814552) → (1.11606)"),
        ("diagram --loss '(w^2 - mu)^2/4' --over mu=0.5:4 --dt 0.5 --start 0.3", "The derived bound is 2."),
        (f"branches {WELL} --over dt=0.5:1.3", "1.236067977"),
        ("basins --loss '(x^2 - 1)^2 + y^2' --dt 0.01 --values 40", "50.00%"),
        ("map --gate xor --hidden 2 --over dt=0.01:10:log --over scale=0.1:3 --values 20 --steps 300", "400 runs"),
        ("largest-dt --gate and", "is 1.99"),
        (f"modified-flow {WELL} --start 0.3", "(1/4)·Δt·‖∇U‖²"),
    ],
)
def test_past_the_bound_each_result_is_saved_and_drawn_again(line, phrase, tmp_path):
    text = run(f"{line} --save kept.npz")
    assert phrase in text
    again = run("show kept.npz --figure again.png")
    assert again.splitlines()[0] == text.splitlines()[0]
    assert (tmp_path / "again.png").stat().st_size > 5_000
    assert data("show kept.npz")["result"]["settings"]["method"] == "Euler"


def test_compare_over_many_starts(tmp_path):
    text = run("compare --gate xor --hidden 2 --activation tanh")
    assert re.match(r"method +Δt +bound +solved +steps +gradients", text)
    assert 65 <= int(re.search(r"Euler .*? (\d+)%", text)[1]) <= 85
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("analyze", "just one of"),
        ("analyze --gate and --loss w", "just one of"),
        ("analyze --gate nope --report r.html", "no gate named"),
        ("analyze --loss 'print(7)' --report r.html", "character 1"),
        ("analyze --loss 7", "no weights"),
        ("analyze --loss w^2 --hidden 2", "no meaning"),
        ("analyze --loss w^2 --param mu=1", "no parameter named 'mu'"),
        ("analyze --loss w^2 --param mu", "--param mu=0.5"),
        ("analyze --loss w^2 --weights v", "has no v"),
        ("analyze --gate and --activation tanh", "--output-activation"),
        ("analyze --gate and --hidden two", "--hidden"),
        ("analyze --gate and --method warp", "no method"),
        ("analyze --gate and --method 'adam(speed=2)'", "betas="),
        ("analyze --gate and --dt -1", "positive"),
        ("analyze --gate and --time 0", "positive"),
        ("analyze --gate and --report missing/r.html", "folder that exists"),
        ("analyze --data nothing.csv --target y", "Cannot read"),
        ("analyze --data IRIS", "--target"),
        ("analyze --data IRIS --target y", "'petal_width'"),
        ("simulate --loss k*w^2 --weights w --dt 0.1 --steps 1", "--param k=1"),
        ("simulate --gate and --start 1,2", "3 weights"),
        ("stability --gate and --at 0,0,0", "not a fixed point"),
        ("diagram --gate and", "--over"),
        ("map --gate and --over dt=1:2", "two axes"),
        ("map --gate and --over dt=1:2 --over speed=1:2", "cannot be 'speed'"),
        ("map --gate and --over dt=1:2 --over scale=1:2 --values 1000000", "GiB"),
        ("classify --gate and --method dop853", "no map"),
        ("show nothing.npz", "Cannot read"),
        ("portrait --gate and --figure p.txt", ".png"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(line, cause, tmp_path):
    result = invoke(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "dynamics", "analyze", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--gate" in done.stdout
    assert not re.search("sympy|matplotlib|llvmlite|numpy", done.stderr)


def test_raw_scales_are_blamed_and_names_stay_text(tmp_path):
    rows = "".join(f"{1000 * (i % 7)},{i % 3},{i % 2}\n" for i in range(12))
    (tmp_path / "t.csv").write_text("=SUM(A1),<b>$x$,y\n" + rows)
    text = " ".join(run("analyze --data t.csv --target y --table w.csv --report r.html").split())
    raw, scaled = (
        json.loads(run(f"analyze --data t.csv --target y --json {more}"))["max_dt"] for more in ("", "--standardize")
    )
    gain = re.search(r"that of =SUM\(A1\) .* it is ([\d,]+) times as large", text)[1]
    assert float(gain.replace(",", "")) == pytest.approx(scaled / raw, rel=5e-3)
    assert "raw scales" not in run("analyze --data t.csv --target y --standardize")
    assert "w1_1_1,'=SUM(A1),y," in (tmp_path / "w.csv").read_text("utf-8-sig")
    assert "&lt;b&gt;$x$" in (tmp_path / "r.html").read_text("utf-8")
    assert "overwrite" in invoke("analyze --data t.csv --target y --table t.csv").stderr


def test_a_large_network_is_trained_and_tracked(tmp_path):
    problem = "--data IRIS --target petal_width --standardize --hidden 40,40"
    text = run(f"analyze {problem} --steps 20 --report r.html --table w.csv")
    assert text.startswith("The local threshold of Euler")
    assert "image/png" in (tmp_path / "r.html").read_text("utf-8")
    top = json.loads(run(f"sharpness {problem} --json"))["result"]["values"][0]
    tracked = json.loads(run(f"track {problem} --steps 20 --json"))["result"]
    assert tracked["max_dt"][0] == pytest.approx(2 / top, rel=1e-3)
    assert "is past it" in run(f"stability {problem} --dt {2.1 / top}")


def test_a_flat_loss_does_not_make_newton_run_for_ever():
    [euler, newton] = json.loads(run("compare --loss 1e-8*(x-1)^2 --starts 2 --method euler,newton --json"))[
        "comparison"
    ]["rows"]
    assert euler["outcome"] == newton["outcome"] == "converged"


def test_default_runs_get_somewhere():
    assert data("simulate --loss '4*(1/r^12 - 1/r^6)'")["run"]["loss"] == pytest.approx(-1)
    assert data("simulate --loss '(x - 300)^2/2' --method adam")["run"]["weights"] == pytest.approx([300], abs=1)
    assert run("analyze --gate and --lr 1.5").splitlines()[1] == run("analyze --gate and --dt 1.5").splitlines()[1]


def test_a_comparison_that_nothing_solves_gives_the_losses():
    header = run("compare --gate xor --hidden 2 --method euler --dt 0.01 --time 0.1 --starts 8").splitlines()[0].split()
    assert "loss" in header and "solved" not in header
