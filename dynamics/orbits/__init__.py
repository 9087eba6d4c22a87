"""What happens past the bound? Cycles, bifurcations and chaos of the map that a method makes."""
