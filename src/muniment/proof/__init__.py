"""Checks that trust nothing but the stored bytes."""
