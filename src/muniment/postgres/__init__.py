"""Delivery to PostgreSQL, and reading back what is there."""

from muniment.support.extras import needs

with needs("postgres"):
    import psycopg  # noqa: F401
