"""Runge-Kutta methods, each a Butcher tableau."""
