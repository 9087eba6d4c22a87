"""The time from a slider's move to the finished picture: python benchmarks/explorer.py"""

import time

import matplotlib
import numpy as np
import sympy

from dynamics import Cyclic, Training, explore
from integrators import Euler, Momentum
from symbolic import L2, Loss, Network, gate

MOVES = 15
XOR = Network([2, 2, 1], ["tanh", "identity"])
PROBLEMS = {
    "double well, 1 weight": Training(Loss("(w^2 - mu)^2/4", weights=["w"]), Euler()),
    "Himmelblau, 9 points": Training(Loss("(x^2 + y - a - 10)^2 + (x + y^2 - 7)^2", weights=["x", "y"]), Euler()),
    "curve of minima, momentum": Training(Loss("(x*y - c)^2/2", weights=["x", "y"]), Momentum(sympy.Symbol("beta"))),
    "AND, cyclic batches, L2": Training(Network([2, 1]).loss(gate("and"), penalty=L2("l/10")), Euler(), Cyclic()),
    "XOR 2-2-1 tanh, L2": Training(XOR.loss(gate("xor"), penalty=L2("l/100")), Euler()),
}


def latency(slider):
    """The median processor time. The Agg canvas draws as soon as a slider asks it to."""
    first, seconds = slider.val, []
    for value in first * np.linspace(0.6, 1.6, MOVES):
        began = time.process_time()
        slider.set_val(float(f"{value:.3g}"))
        seconds.append(time.process_time() - began)
    slider.set_val(first)
    return np.median(seconds)


if __name__ == "__main__":
    matplotlib.use("Agg")
    print("| problem | opens in | a move of each slider |\n|---|---|---|")
    for name, training in PROBLEMS.items():
        began = time.process_time()
        explorer = explore(training, show=False)
        explorer.figure.canvas.draw()
        opening = time.process_time() - began
        moves = ", ".join(f"{key} {latency(slider) * 1e3:.0f} ms" for key, slider in explorer.sliders.items())
        print(f"| {name} | {opening:.1f} s | {moves} |", flush=True)
