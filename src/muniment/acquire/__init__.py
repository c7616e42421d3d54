"""Ways in: each turns a publication into stored bytes and a capture."""
