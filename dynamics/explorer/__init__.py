"""A live phase portrait, and animations of its runs."""
