"""Networks, their parts, and the chain rule that runs through them."""
