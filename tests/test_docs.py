"""Every example in the manual runs, and prints what the manual says. So does every notebook."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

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
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)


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
def test_commands(blocks):
    """Blocks that set up or use `.venv` are left to `.ci/run`, and to whoever runs the benchmarks."""
    for commands, printed in blocks:
        if ".venv" not in commands:
            done = subprocess.run(["sh", "-ec", commands], capture_output=True, encoding="utf-8")
            assert done.returncode == 0, done.stderr
            assert done.stdout.startswith(printed)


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
    assert not problems(nbclient.execute(saved, cwd=path.parent, timeout=600))
