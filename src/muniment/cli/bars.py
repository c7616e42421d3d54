"""Progress bars on standard error, one for each file being worked on."""

from threading import Lock
from typing import TYPE_CHECKING, Self

from muniment.cli.text import plain
from muniment.support.errors import counted

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


class Bars:
    """The bars of one command. They appear with the first `update`, and go when its `with` block ends."""

    def __init__(self) -> None:
        self._bars: Progress | None = None
        self._tasks: dict[str, tuple[str, TaskID]] = {}
        self._lock = Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.stop()

    def update(self, task: str, done: int, total: int | None) -> None:
        """A `Progress`. A source's new task takes over the bar of its last."""
        with self._lock:
            bars = self._bars = self._bars or _start()
            source = task.partition(":")[0]
            if source in self._tasks and self._tasks[source][0] != task:
                bars.remove_task(self._tasks.pop(source)[1])
            if source not in self._tasks:
                self._tasks[source] = task, bars.add_task(plain(task), total=total, count="")
            count = counted(done, "row") if done and not total else ""
            bars.update(self._tasks[source][1], completed=done, count=count)


def _start() -> "Progress":
    """rich is loaded only by a command that has progress to show."""
    from rich import progress
    from rich.console import Console

    description = progress.TextColumn("{task.description}", markup=False)
    count = progress.TextColumn("{task.fields[count]}", markup=False)
    bars = progress.Progress(description, progress.BarColumn(), count, console=Console(stderr=True), transient=True)
    bars.start()
    return bars
