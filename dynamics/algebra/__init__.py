"""Exact algebra that the analyses share: time budgets, real roots and polynomial inequalities."""
