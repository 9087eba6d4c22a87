"""Methods that use curvature, or that search along a line."""
