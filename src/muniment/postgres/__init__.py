"""Delivery to PostgreSQL, and reading back what is there."""
