"""What a move is, and how far each has got."""
