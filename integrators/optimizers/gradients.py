"""What the optimizers share."""

from integrators.contract import Field, Ops, Setting, Value


def gradient(field: Field, w: Value, weight_decay: Setting) -> Value:
    """∇U + weight_decay·w."""
    return -field.rate(w) if weight_decay == 0 else field.ops.const(weight_decay) * w - field.rate(w)


def average(ops: Ops, old: Value, new: Value, memory: Setting) -> Value:
    """One step of an exponential moving average."""
    keep = ops.const(memory)
    return keep * old + (1 - keep) * new
