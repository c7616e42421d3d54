"""The heavy libraries that only some people need."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager

_NEEDED_FOR = {
    "gis": "Shapefiles, GeoPackages, geodatabases and exports as GeoJSON need",
    "postgres": "PostgreSQL needs",
    "s3": "A store on S3 needs",
    "tiles": "Drawing tiles needs",
    "cluster": "A cluster needs",
}


class MissingExtraError(ImportError):
    """No `MunimentError`, so that it is never taken for a fault of the evidence."""

    def __init__(self, extra: str) -> None:
        super().__init__(extra)
        self.problem = f'{_NEEDED_FOR[extra]} the extra "{extra}", which is not installed.'
        self.advice = f'Run: pip install "muniment[{extra}]"'
        if extra == "tiles" and platform.system() == "Windows":
            self.problem = "Drawing tiles needs the program tippecanoe, which is not made for Windows."
            self.advice = 'Run this command in WSL, or on Linux or macOS, after: pip install "muniment[tiles]"'

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}"


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Around imports of an extra's libraries: raises MissingExtraError if one is not installed."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(extra) from error
