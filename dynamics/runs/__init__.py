"""What does a run do? One run, many runs, and methods side by side."""
