"""The ways to read one piece of arithmetic: as SymPy expressions, NumPy arrays or dual numbers."""
