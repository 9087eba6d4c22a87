"""What a method steps on: the loss itself, its equations, or its linearisation."""
