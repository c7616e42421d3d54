"""Getting publications in."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from os.path import relpath
from pathlib import Path

from muniment.acquire.file import Offer, acquire
from muniment.api.base import Base, Day, StrPath
from muniment.errors import InputError, suggest
from muniment.model import clock
from muniment.model.names import find_column
from muniment.model.reports import Built
from muniment.model.state import ReadOptions
from muniment.project import load, settings
from muniment.store import Store
from muniment.store.transaction import Transaction, transact
from muniment.work import scratch


class Building(Base):
    def build(self, *, plan: bool = False) -> Built:
        """Do what is out of date. With `plan`, say what would change and write nothing."""
        project = load.load(self.folder)
        with scratch() if plan else nullcontext() as folder:
            return self._build(project, Store(load.store_path(self.folder), create=True, scratch=folder), plan)

    def add(
        self,
        file: StrPath,
        *,
        key: str | list[str],
        jurisdiction: str,
        name: str | None = None,
        published: Day = None,
        **options: str | None,
    ) -> Built:
        """Add a file as a source, each column a text field, and build. `options` are settings such as sheet."""
        from muniment.deliver.files import replacing
        from muniment.project import scaffold
        from muniment.read.header import is_unnamed
        from muniment.read.reading import open_reading

        path, keys = self.folder / file, [key] if isinstance(key, str) else key
        if not path.is_file():
            raise InputError(f"There is no file {path}.", "Check the path.")
        text = load.read_text(self.folder) if (self.folder / load.FILE).exists() else ""
        sources, written = load.parse(text).sources, Path(relpath(path, self.folder)).as_posix()
        for other, source in sources.items():
            if other == name or (name is None and written in (listed for _, listed in source.files)):
                raise InputError(
                    f"{load.FILE} already has it, as sources.{other}.", "Run `muniment build`, or give a new --name."
                )
        name = name or scaffold.source_name(written, sources)
        where: dict[str, object] = (
            {"path": written} if published is None else {"releases": {clock.parse_day(published): written}}
        )
        given = {option: value for option, value in options.items() if value is not None}
        entry: dict[str, object] = (
            where | {"jurisdiction": jurisdiction, "key": keys[0] if len(keys) == 1 else keys} | given
        )
        load.parse(scaffold.with_source(text, name, entry, []))
        with scratch() as folder:
            columns = open_reading(path, written, ReadOptions(**given), keys, folder).columns
        for column in keys:
            if find_column((column,), columns) is None:
                raise InputError(f'{written} has no column "{column}".', suggest(column, columns))
        text = scaffold.with_source(text, name, entry, [column for column in columns if not is_unnamed(column)])
        project = load.parse(text)
        # The project file changes only if the build that it describes succeeds.
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / load.FILE) as draft:
            draft.write_text(text, encoding="utf-8", newline="")
            return self._build(project, Store(settings.resolve(self.folder, project.store), create=True), plan=False)

    def _build(self, project: settings.ProjectSettings, store: Store, plan: bool) -> Built:
        first = not store.ledger.size()

        def fetch(name: str, published: str | None, path: str) -> Offer:
            self._progress(f"{name}: {path}, storing", 0, None)
            return acquire(store.blobs, settings.resolve(self.folder, path), path, published, surely_new=first)

        # Files are stored while the libraries load and the rules are measured.
        with ThreadPoolExecutor(2) as pool:
            pending = {
                name: [pool.submit(fetch, name, *file) for file in source.files]
                for name, source in project.sources.items()
            }
            from muniment.api.report import report
            from muniment.build.project import define, next_state

            def attempt(run: Transaction) -> Built:
                definitions = define(run, project, self.folder)
                offers = {name: [future.result() for future in futures] for name, futures in pending.items()}
                outcome = next_state(run, project, definitions, offers, self._progress)
                committed = run.commit("build", outcome.state) if outcome.state != run.before else None
                return report(run, project, outcome, committed, plan)

            return transact(store, self._actor, attempt)
