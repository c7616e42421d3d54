"""Readers: each finds the records in one format. `reading.open_reading` is the way in."""
