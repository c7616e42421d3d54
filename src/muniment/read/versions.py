"""Today's version of each reader, as tables and rules record it."""

from muniment.read.formats import FORMATS

VERSIONS = {entry.name: entry.version for entry in FORMATS}


def current(reader: str) -> str:
    """Today's version of a reader that is given by name, or by name and an earlier version."""
    name = reader.partition("/")[0]
    return f"{name}/{VERSIONS[name]}"
