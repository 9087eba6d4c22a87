"""Stability when each step sees only some of the rows."""
