"""More about where training ends: manifolds, escapes, linear regions, invariants, and what is learned."""
