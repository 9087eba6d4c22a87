"""What a network is trained on: datasets, logic gates and table files."""
