"""The files of a bundle as blobs, so that readers and rules run on them as they do on a store."""

from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from muniment.bundle import verify
from muniment.store.blobs import Blobs
from muniment.store.folder import Folder


class BundleBlobs(Blobs):
    """What a checked bundle encloses, and what its reader gave. A rule's table has only the rows that are disclosed."""

    def __init__(self, script: verify.Bundle, scratch: Path) -> None:
        super().__init__(Folder(scratch / "blobs"))
        for path in script.files.values():
            self.put_file(path)
        # By a table's address, then by position. Two rules may read different columns of one row.
        self._rows: dict[str, dict[int, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
        for seal in script.seals.values():
            if seal.subject["kind"] == "rows":
                for position, cells in seal.rows.items():
                    self._rows[seal.subject["of"]][position].update(cells)

    def can_give(self, address: str) -> bool:
        """Whether `copy` has the file at an address, or enough of it."""
        return address in self._rows or self.exists(address)

    def copy(self, address: str, target: Path) -> Path:
        if self.exists(address) or address not in self._rows:
            return super().copy(address, target)
        rows = [cells for _, cells in sorted(self._rows[address].items())]
        columns = dict.fromkeys(name for cells in rows for name in cells)
        pq.write_table(pa.table({name: [cells.get(name, "") for cells in rows] for name in columns}), target)
        return target
