"""Holds, and the one way in which evidence is ever destroyed.

Start with `purge.py`. `holds.py` works out which captures a hold protects.

Invariant: a capture is not purged while a standing hold or `retain_years` protects it.
"""
