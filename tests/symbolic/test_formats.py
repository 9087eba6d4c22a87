import numpy as np
import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from symbolic import Dataset

COLUMNS = {"Petal Length": [1.5, 4.25, 6.0, -2.0], "width": [2, 1, 0, 7], "Kind": ["b", "a", "c", "a"]}


def save(path, columns):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [["Flowers"], [], *rows]:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".parquet":
        parquet.write_table(pyarrow.table(columns), path)
    elif path.suffix == ".npz":
        np.savez(path, **{name: [np.nan if x is None else x for x in column] for name, column in columns.items()})
    else:
        separator = "\t" if path.suffix == ".tsv" else ","
        path.write_text("\n".join(separator.join("" if x is None else str(x) for x in row) for row in rows))
    return path


@pytest.fixture(params=["csv", "tsv", "xlsx", "parquet", "npz"])
def path(request, tmp_path):
    return tmp_path / f"table.{request.param}"


def test_each_format_gives_the_same_table(path):
    data = Dataset.read(save(path, COLUMNS), "kind")
    assert data.table.tolist() == [[1.5, 2, 0, 1, 0], [4.25, 1, 1, 0, 0], [6, 0, 0, 0, 1], [-2, 7, 1, 0, 0]]
    assert data.classes == ("a", "b", "c")
    assert Dataset.read(path, "kind", drop="petal_length").input_names == ("width",)
    assert Dataset.read(path, "width", ["petal length"], classes=True).classes == ("0", "1", "2", "7")


def test_a_missing_cell_is_named(path):
    with pytest.raises(ValueError, match=r"(row|line) \d, column 'width' is empty"):
        Dataset.read(save(path, COLUMNS | {"width": [2, None, 0, 7]}), "kind")


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(["a", "A", "b", "b"], "one class"), (["1", "2", "x", "3"], "not a number"), (["a", "NA", "b", "b"], "a class")],
)
def test_doubtful_labels_are_refused(path, labels, cause):
    with pytest.raises(ValueError, match=cause):
        Dataset.read(save(path, COLUMNS | {"Kind": labels}), "kind")


def test_two_classes_need_one_output(path):
    data = Dataset.read(save(path, COLUMNS | {"Kind": ["yes", "no", "no", "yes"]}), "kind")
    assert (data.targets.ravel().tolist(), data.target_names) == ([1, 0, 0, 1], ("Kind=yes",))


def test_a_damaged_file_is_refused(path):
    path.write_bytes(b"PK\x03\x04\xff\xfe")
    with pytest.raises(ValueError, match="save"):
        Dataset.read(path, "kind")


def test_standardizing_leaves_targets_and_zeroes_constants():
    data = Dataset([[1, 5], [3, 5]], [10, 20]).standardized()
    assert data.table.tolist() == [[-1, 0, 10], [1, 0, 20]]
