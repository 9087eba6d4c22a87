from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy

from symbolic import Dataset, Network, gate
from tests.problems import GATE_CASES

CLEAN = "a,petal width,y\n1.5,2,3\n-4,5.25,6\n"


@pytest.mark.parametrize("name", [name.removeprefix("gate_") for name in GATE_CASES if name.startswith("gate_")])
def test_the_sixteen_gates(name):
    case = GATE_CASES["gate_" + name]
    assert gate(name.upper()).inputs.tolist() == case["inputs"]
    assert gate(name).targets.ravel().tolist() == [int(target) for target in case["targets"]]


def test_gates_of_any_size_and_encoding():
    assert gate("not", encoding=(0, 1)).table.tolist() == [[0, 1], [1, 0]]
    assert gate("parity", 3).targets.ravel().tolist() == [-1, 1, 1, -1, 1, -1, -1, 1]
    assert (
        gate("nor", 3).table.tolist()
        == gate("10000000").table.tolist()
        == gate([1, 0, 0, 0, 0, 0, 0, 0]).table.tolist()
    )
    assert gate("not", targets=(-0.9, 0.9)).targets[0, 0] == sympy.Rational(9, 10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["nope"], "no gate"), (["011"], "entries"), (["not", 2], "1 input"), (["and", 99], "up to")],
)
def test_bad_gates(arguments, message):
    with pytest.raises(ValueError, match=message):
        gate(*arguments)


def test_datasets_from_frames_fractions_and_symbols():
    frame = pd.DataFrame({"u": [1, 2], "v": [0.1, 0.2]})
    data = Dataset(frame[["u"]], frame["v"])
    assert data.input_names == ("u",)
    assert Network([1, 1], bias=False).loss(data).expr.subs(Network([1, 1]).weights[0], 0) == sympy.Rational(1, 80)
    x = sympy.Symbol("x")
    assert Network([1, 1]).loss(Dataset([x], [Fraction(1, 3)])).parameters == (x,)


@pytest.mark.parametrize(
    ("inputs", "targets", "message"),
    [
        ([1, 2], [1], "rows"),
        ([[1, 2], [3]], [1, 2], "differ"),
        ([], [], "at least one"),
        ([1, np.nan], [1, 2], "Row 2"),
        ([1], ["cat"], "text"),
        ([1], ["e"], "text"),
        ([None], [1], "Row 1"),
    ],
)
def test_bad_datasets(inputs, targets, message):
    with pytest.raises(ValueError, match=message):
        Dataset(inputs, targets)


def read(tmp_path, text, target="y", **options):
    (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Dataset.read(tmp_path / "table.csv", target, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , ").upper(),
        "My y, measured\n\n" + CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        '"a","petal width","y"\n"1,5","2","3"\n"-4","5,25","6"\n',
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text).table.tolist() == [[1.5, 2, 3], [-4, 5.25, 6]]


def test_columns_are_chosen_by_name(tmp_path):
    assert read(tmp_path, CLEAN, "Petal_Width", inputs=["y"]).table.tolist() == [[3, 2], [6, 5.25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,y\n", "no rows"),
        ("a,b\n1,2\n", "No column is named 'y'.*'a', 'b'"),
        ("a,y\n1,2\n3,\n", "line 3, column 'y' is empty"),
        ("a,y\n1,2\nNA,3\n", "line 3, column 'a' holds 'NA'"),
        ("a,y\n1,2,3\n", "Line 2 has 3 cells"),
        ("a,y,y\n1,2,3\n", "Several columns"),
        (",a,y\n0,1,2\n", "no name"),
        ("a;y\n1,234;2\n", "decimal or thousands"),
        ("a;y\n1,5;2.5\n", "one decimal mark"),
        ("a,y\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_rows_of_a_dataset_are_datasets():
    data = Dataset([[1, 2], [3, 4], [5, 6]], [0, 1, Fraction(1, 3)], ["u", "v"])
    assert data[-1].table.tolist() == [[5, 6, sympy.Rational(1, 3)]]
    assert data[::2].table.tolist() == data[[0, 2]].table.tolist() == data[[True, False, True]].table.tolist()
    assert repr(data[0]) == "Dataset(1 row: u, v → t)"
    network, w = Network([2, 1], "tanh"), [0.1, -0.2, 0.3]
    assert np.mean([network.loss(sample).value(w) for sample in data]) == pytest.approx(network.loss(data).value(w))
    with pytest.raises(IndexError):
        data[3]


def test_a_small_dataset_shows_as_a_table():
    shown = Dataset([1.5], [Fraction(1, 3)], ["<b>"])._repr_html_()
    assert shown == "<table><tr><th>&lt;b&gt;</th><th>t</th></tr><tr><td>3/2</td><td>1/3</td></tr></table>"
    assert gate("and", 5)._repr_html_() is None
