"""What one fixed point is: its Hessian, its kind and the set that it lies on."""
