"""Every example in the manual runs, and prints what the manual says. So does every notebook."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot
from typer.testing import CliRunner

from dynamics.cli import app
from dynamics.explorer import window

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(language):
    pattern = re.compile(rf"```{language}\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
    found = {page.name: pattern.findall(page.read_text("utf-8")) for page in PAGES}
    return [pytest.param(blocks, id=name) for name, blocks in found.items() if blocks]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/data", tmp_path / "tests/data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("blocks", examples("python"))
def test_python_examples(blocks, capsys):
    names = {"__name__": "__main__"}
    for code, printed in blocks:
        if "import torch" in code:
            pytest.importorskip("torch")
        exec(code, names)
        assert capsys.readouterr().out == printed


@pytest.mark.slow
@pytest.mark.parametrize("blocks", examples("sh"))
def test_commands(blocks, monkeypatch):
    """Blocks that set up or use `.venv` are left to `.ci/run`, and to whoever runs the benchmarks."""
    monkeypatch.setattr(window, "_require_window", lambda: None)
    monkeypatch.setattr(pyplot, "show", lambda: pyplot.close("all"))
    for commands, printed in blocks:
        for program, *arguments in map(shlex.split, [] if ".venv" in commands else commands.splitlines()):
            if program == "python":
                subprocess.run([sys.executable, *arguments], check=True)
                continue
            done = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert (program, done.exit_code) == ("dynamics", 0), done.output
            assert done.output.startswith(printed)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks(path):
    import nbclient
    import nbformat

    def problems(notebook):
        outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
        return [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]

    saved = nbformat.read(path, as_version=4)
    assert path.stat().st_size < 1_000_000
    assert all(cell.execution_count for cell in saved.cells if cell.cell_type == "code")
    assert not problems(saved)
    links = re.findall(r"\]\(([^)#]+\.(?:md|ipynb))", "\n".join(cell.source for cell in saved.cells))
    assert all((path.parent / link).exists() for link in links)
    assert not problems(nbclient.execute(saved, cwd=path.parent, timeout=600))
