"""Formulas: exact numbers, symbols by name, typed text, and forms that are safe in floating point."""
