"""What one cycle tells the next."""
