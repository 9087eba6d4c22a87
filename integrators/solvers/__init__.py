"""The equations inside a step, solved in plain arithmetic so that every reading can run them."""
