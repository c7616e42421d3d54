"""Holds, and the one way in which evidence is ever destroyed."""
