"""Delivery to PostgreSQL, and reading back what is there."""

from muniment.extras import needs

with needs("postgres"):
    import psycopg  # noqa: F401
