"""From text to values that remember their place, and to the policies among them."""
