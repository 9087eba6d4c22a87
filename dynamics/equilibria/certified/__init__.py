"""What interval arithmetic can prove about a smooth loss in a box."""
