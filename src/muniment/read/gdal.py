"""GDAL, with its faults put as advice."""

import re
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa

from muniment.support.errors import UnreadableError
from muniment.support.extras import needs

with needs("gis"):
    import pyogrio as pyogrio
    import pyogrio.errors
    import pyogrio.raw

_FAULTS = (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, pa.ArrowException, OSError, ValueError)
_CONFIGURING = threading.RLock()


@contextmanager
def faults() -> Iterator[None]:
    """Turn GDAL's errors into an UnreadableError."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # GDAL remarks on ring order, which the geometry rule repairs
            yield
    except MemoryError:  # Arrow's is also an ArrowException, and no fault of the file
        raise
    except _FAULTS as error:
        said = re.sub(r"\S*muniment-\S*/", "", str(error)).split(";")[0].rstrip(".")
        raise UnreadableError(
            f"it cannot be read as a layer: {said}.", "Download it again, or set `encoding`."
        ) from None


@contextmanager
def configured(settings: Mapping[str, str]) -> Iterator[None]:
    """GDAL's settings belong to the whole process, which may be a user's own program, so they are put back."""
    with _CONFIGURING:
        before = {name: pyogrio.get_gdal_config_option(name) for name in settings}
        pyogrio.set_gdal_config_options(dict(settings))
        try:
            yield
        finally:
            pyogrio.set_gdal_config_options(before)
