"""Routes that give fixed points in closed form."""
