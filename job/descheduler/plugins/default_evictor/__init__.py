"""The filter that every profile has."""
