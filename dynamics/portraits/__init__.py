"""What does it look like? The data of phase portraits and decision boundaries."""
