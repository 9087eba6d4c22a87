"""What is trained: data, networks and losses, each written once and read as formulas or as numbers."""

from symbolic.data.dataset import Dataset
from symbolic.data.gates import gate
from symbolic.formulas.printing import typeset
from symbolic.loss import Loss
from symbolic.networks.activations import activation, elu, leaky_relu, logistic, softplus
from symbolic.networks.network import Network
from symbolic.networks.penalties import L1, L2

__all__ = [
    "L1",
    "L2",
    "Dataset",
    "Loss",
    "Network",
    "activation",
    "elu",
    "gate",
    "leaky_relu",
    "logistic",
    "softplus",
    "typeset",
]
