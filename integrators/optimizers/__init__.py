"""Optimizers with memory. They follow the rules, argument names and defaults of torch.optim."""
