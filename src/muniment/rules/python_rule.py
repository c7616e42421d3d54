"""Running a Python rule from its stored code, in a process of its own, once for each distinct input."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from muniment.model.rules import Code
from muniment.store.blobs import Blobs
from muniment.support.columns import Cells, distinct_rows, texts
from muniment.support.errors import DamageError, InputError
from muniment.support.work import scratch

_Result = tuple[str, bool, str | None]
_REMEMBERED = 2_000_000


class PythonRule:
    def __init__(self, blobs: Blobs, code: Code) -> None:
        self._blobs, self._code = blobs, code
        self._results: dict[tuple[str, ...], _Result] = {}
        self.gave_numbers = False

    def run(self, columns: Sequence[pa.Array]) -> Cells:
        """The function's result for each row. A row of blanks stays blank. Raises InputError if the code fails."""
        rows, places = distinct_rows(columns)
        new = [row for row in rows if any(row) and row not in self._results]
        fresh = dict(zip(new, self._work(new), strict=True)) if new else {}
        if len(self._results) < _REMEMBERED:
            self._results.update(fresh)
        results = [fresh.get(row) or self._results.get(row, ("", False, None)) for row in rows]
        self.gave_numbers |= any(is_number for _, is_number, _ in results)
        values = texts(text for text, _, _ in results)
        reasons = texts(reason for _, _, reason in results)
        return Cells(values.take(places), reasons.take(places))

    def _work(self, rows: list[tuple[str, ...]]) -> list[_Result]:
        code = self._code
        request = json.dumps({"file": code.file, "function": code.function, "keys": code.keys, "rows": rows})
        with scratch() as folder:
            for name, address in code.files.items():
                target = (folder / name).resolve()
                if not target.is_relative_to(folder.resolve()):
                    raise DamageError(
                        f'A stored rule names the file "{name}", outside its folder.', "Run `muniment verify`."
                    )
                target.parent.mkdir(parents=True, exist_ok=True)
                self._blobs.copy(address, target)
            done = subprocess.run(
                [sys.executable, "-P", "-B", "-X", "utf8", Path(__file__).with_name("python_worker.py")],
                input=request.encode(),
                stdout=subprocess.PIPE,
                cwd=folder,
                env={**os.environ, "PYTHONHASHSEED": "0", "TZ": "UTC"},
                check=False,
            )
        answer: dict[str, Any] = {"error": "its process died"}
        if done.stdout and not done.returncode:
            answer = json.loads(done.stdout)
        if "error" in answer:
            raise InputError(
                f"{code.file}:{code.function} failed: {answer['error']}.",
                "Mend the function. It may import the project's modules, and open project files that it names in full.",
            )
        return [(text, is_number, reason) for text, is_number, reason in answer["results"]]
