"""Every Python example in the manual runs, and prints what the manual says."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if b"```python" in page.read_bytes()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, capsys):
    names = {"__name__": "__main__"}
    for code, printed in EXAMPLE.findall(page.read_text("utf-8")):
        if "import torch" in code:
            pytest.importorskip("torch")
        exec(code, names)
        assert capsys.readouterr().out == printed
