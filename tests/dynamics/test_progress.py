import io

import pytest
import rich.console

from dynamics.runs import progress
from dynamics.runs.workers import run_chunks


@pytest.fixture(autouse=True)
def no_quiet_start(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)


def work_halfway():
    run_chunks(lambda _, report: report(0.5), [None], threads=1)


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_terminal_gets_a_bar(monkeypatch, terminal):
    console = rich.console.Console(file=io.StringIO(), force_terminal=terminal, _environ={})
    monkeypatch.setattr(rich.console, "Console", lambda **_: console)
    work_halfway()
    assert "Running" in console.file.getvalue() if terminal else not console.file.getvalue()


def test_a_notebooks_bar_leaves_nothing_behind(monkeypatch):
    display, shown = pytest.importorskip("IPython.display"), []

    class Output:
        def update(self, data, raw):
            shown.append(data)

    console = rich.console.Console(force_jupyter=True)
    monkeypatch.setattr(rich.console, "Console", lambda **_: console)
    monkeypatch.setattr(display, "display", lambda *_, **__: Output())
    work_halfway()
    assert 'value="0.500"' in shown[0]["text/html"] and shown[-1] == {}
