"""muniment.toml, as typed settings."""
