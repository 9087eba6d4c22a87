"""Where can training end? The fixed points of the flow, and their kinds."""
