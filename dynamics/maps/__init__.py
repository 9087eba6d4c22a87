"""Which settings and starts train? Outcomes over a plane."""
