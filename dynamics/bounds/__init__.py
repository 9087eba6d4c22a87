"""How large may the step be? Multipliers, and the step sizes at which a fixed point attracts."""
