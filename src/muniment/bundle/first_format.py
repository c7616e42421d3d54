"""Checking a bundle of the first format, which enclosed whole files and the stored states, and had no seals.

Such bundles are evidence in other people's hands, so they stay checkable. Their own script knows nothing of `--with`.
"""

from collections.abc import Iterable

from muniment.bundle.verify import (
    MEMBER_SPAN,
    Bundle,
    ClaimOrigin,
    FailedError,
    Json,
    evidence_of,
    facts_in,
    layout_of,
    require,
    rule_version,
    version_of,
)


class FirstFormat(Bundle):
    """The checks that differ. The ledger vouches for a whole source, and its files vouch for the raw text."""

    kind = "muniment bundle 1"

    def check_evidence(self) -> None:
        super().check_evidence()
        self._sources: set[str] = set()
        for run in self.runs.values():
            if run["state"] not in self.files:
                continue
            state = self.parsed(run["state"])
            self._sources.update(source["address"] for source in state.get("sources", ()))
            for field in state.get("fields", ()):
                if "across" in field:
                    self.rules.add((field["name"], version_of(field["across"]["rule"])))

    def source_of(self, claim: Json) -> Json:
        require(claim["source"] in self._sources, "its source is not in the ledger")
        source = self.parsed(claim["source"])
        return source | {name: {str(n): item for n, item in enumerate(source[name])} for name in ("tables", "captures")}

    def check_rule_is_recorded(self, source: str, rule: Json) -> None:
        for address in evidence_of(rule):
            self.blob(address)

    def file_of(self, claim: Json, capture: Json, table: Json) -> str:
        files = [{"name": capture["name"], "address": capture["address"]}]
        if capture.get("listed"):
            files = _holding(self.parsed(capture["address"]), table, claim["position"])
        for file in files:
            require(file["address"] in self.files, "its published file is not here")
            self.named.add(file["address"])
        return str(files[0]["address"] if len(files) == 1 else capture["address"])

    def has_file(self, origin: ClaimOrigin) -> bool:
        return True

    def check_sealed(self, claim: Json, origin: ClaimOrigin, facts: dict[str, str]) -> tuple[str, str]:
        match, capture = origin.definition["match"], origin.capture
        stated = {"rule": rule_version(origin.rule), "collected": capture["collected"][:10]}
        if "published" in capture:
            stated["published"] = capture["published"]
        facts.update({f"{claim['token']} {name}": text for name, text in stated.items()})
        if "stamps" not in origin.capture:
            self.check_entity(claim, origin.definition, claim["named"] if "entity" in match else claim["key"])
        return claim["key"], claim["named"]

    def check_corrected_entity(self, claim: Json, corrected: str) -> None:
        if claim["entity"] != corrected:
            self.could_not_check(f"that {corrected}, which was corrected, is now part of {claim['entity']}")

    def check_own_inputs(self, claim: Json, inputs: list[Json]) -> None:
        """It states a claim once, and so perhaps for a part that was since merged into its entity."""
        for used in inputs:
            if used["entity"] != claim["entity"]:
                self.could_not_check(f"that {used['token']} is about {claim['entity']}")

    def check_report(self) -> None:
        """It has no boxes, so it must mark every value as a fact."""
        page, line = self.text("report.html"), self.reported
        require("<script" not in page.lower(), "it has markup that could change what it shows")
        values = {f"{claim['token']} value": claim["value"] for claim in line.get("claims", ())}
        for value in line.get("values", ()):
            values[f"{line['entity']} {value['field']} value"] = values.get(f"{value['token']} value", "no value")
        self.facts.update(values)
        stated = list(facts_in(page))
        for name, text in stated:
            self.check_fact(name, text)
        for name in sorted({*values, "key"} - {name for name, _ in stated}):
            raise FailedError(f"it leaves out {name}")

    def sealed_rows(self, origin: ClaimOrigin, table: str) -> Iterable[Json]:
        return self.records(table, self.index["tables"][table], origin.rule["lookup"]["reader"]).values()

    def corrected(self, claim: Json) -> tuple[int, str, int, Json]:
        require(claim["decision"] in self.index["decisions"], "its decision is not in the ledger")
        decision = self.parsed(claim["decision"])
        items = decision["corrections"]
        rows = [[item[name] for name in ("jurisdiction", "entity", "field", "value")] for item in items]
        act = version_of([decision["reason"], [file["address"] for file in decision.get("evidence", ())], rows])
        return decision["run"], act, decision.get("occurrence", 0), items[claim["number"] - 1]


def _holding(files: list[Json], table: Json, position: int) -> list[Json]:
    """Of a capture's files, those that a record is in."""
    reader = table["reader"].split("/")[0]
    if reader in ("arcgis", "socrata", "stamps"):
        return [file for file in files if file["name"] == f"page-{position // MEMBER_SPAN + 1:05d}.json"]
    if reader == "gis":
        return files
    inner = layout_of(table, position).get("member")
    return [file for file in files if f"{inner}/".startswith(f"{file['name']}/")] or files
