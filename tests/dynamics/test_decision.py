import numpy as np
import pytest
from matplotlib.figure import Figure

from dynamics import decision_boundary, plot
from symbolic import Network, gate
from tests.problems import AND, XOR

SOLUTION = [*np.log(3) / 2 * np.array([1, 1, 1, 1, 1, -1]), 3.5, -3.5, -2.5]


def test_in_the_hidden_units_plane_the_output_unit_is_a_line():
    result = decision_boundary(XOR, SOLUTION, layer=2)
    assert result.inputs == pytest.approx(np.array([[-7, -13], [7, -7], [7, -7], [13, 7]]) / 14)
    assert result.output == pytest.approx(3.5 * result.x - 3.5 * result.y[:, None] - 2.5)
    ax = plot(result, Figure().add_subplot())
    assert [label.get_text() for label in ax.texts] == ["(-1, -1)", "(-1, 1)\n(1, -1)", "(1, 1)"]
    assert "output unit's line" in ax.get_legend_handles_labels()[1]


def test_a_hidden_plane_needs_two_units_and_not_two_inputs():
    loss = Network([3, 2, 1], "tanh").loss(gate("and", 3))
    assert decision_boundary(loss, np.ones(11), layer=2).inputs.shape == (8, 2)
    for refused, layer in (loss, 1), (AND, 2):
        with pytest.raises(ValueError, match=f"two inputs to layer {layer}"):
            decision_boundary(refused, np.ones(refused.size), layer=layer)
