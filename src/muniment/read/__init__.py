"""Readers: each finds the records in one format.

Every cell is text as it was published, and every record has a position by which it can be found again. A reader gives
the same records for the same bytes and choices, or its version rises. A row that is unsound gets a fault, and the
other rows go on.

Start at `reading.open_reading`. `formats` lists the readers, and `protocol` says what each is given and gives back.
"""
