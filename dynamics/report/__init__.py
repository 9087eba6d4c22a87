"""A whole analysis, and its three forms: a summary, data, and a page."""
