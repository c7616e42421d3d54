"""Values and their tokens, on their way out."""
