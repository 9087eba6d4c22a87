"""How sharp is it? The Hessian's spectrum from Hessian-vector products alone, at a point or along a run."""
