"""An answer's lineage as W3C PROV-JSON. A token and an address are qualified names already."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from muniment.explain.basis import is_stamped
from muniment.model.answers import DecisionInfo, RuleInfo, Why
from muniment.model.canonical import short, version_of
from muniment.model.layout import in_words
from muniment.model.names import MAIN
from muniment.support.version import __version__


def document(store: str, main_kind: str, answers: Iterable[Why]) -> dict[str, Any]:
    """The PROV-JSON of these answers, with the claims that compete with them. `store` is the store's id."""
    graph = _Graph(store, main_kind)
    for answer in answers:
        if answer.token:
            graph.claim(answer)
            for rival in answer.competing:
                graph.relate("alternateOf", alternate1=answer.token, alternate2=graph.claim(rival))
    return graph.members


def _kind(name: str) -> dict[str, str]:
    return {"$": name, "type": "xsd:QName"}


class _Graph:
    def __init__(self, store: str, main_kind: str) -> None:
        self._main_kind = main_kind
        self._reasons: dict[str, dict[str, int]] = {}
        self._added: dict[int, Why] = {}
        prefixes = {"muniment": "urn:muniment:term:", "lin": "urn:muniment:lin:", "sha256": "urn:sha256:"}
        self.members: dict[str, Any] = {"prefix": prefixes | {"store": f"urn:muniment:store:{store}:"}}

    def add(self, group: str, name: str, kind: str, /, label: str | None = None, **about: object) -> str:
        """Add an entity, activity or agent, unless it is there already. Returns its name."""
        member: dict[str, object] = {"prov:type": _kind(kind)}
        if label:
            member["prov:label"] = label
        member |= {f"muniment:{key}": value for key, value in about.items() if value not in (None, "")}
        self.members.setdefault(group, {}).setdefault(name, member)
        return name

    def relate(self, relation: str, **ends: str) -> None:
        name = f"_:{short(version_of(relation, ends), 16)}"
        self.members.setdefault(relation, {})[name] = {f"prov:{role}": end for role, end in ends.items()}

    def claim(self, answer: Why) -> str:
        """Add a claim and all that it was made from. Returns its name, which is its token."""
        token = str(answer.token)
        if id(answer) in self._added:  # several claims may share an input
            return token
        self._added[id(answer)] = answer
        about = {
            "field": answer.field,
            "unit": answer.unit,
            "status": answer.status,
            "basis": answer.basis,
            "effective": answer.effective,
            "selection": answer.selection.explanation if answer.selection else None,
        }
        self.add("entity", token, "muniment:Claim", f"{answer.entity} {answer.field}", **about)
        if answer.value is not None:
            self.members["entity"][token]["prov:value"] = answer.value
        if answer.entity:
            self.relate("hadMember", collection=self._entity(answer), entity=token)
        if answer.over:
            members = answer.over.members
            counts = {"muniment:members": len(members), "muniment:counted": sum(one.counted for one in members)}
            self.members["entity"][token] |= counts
        making = self.add("activity", f"store:making/{token.removeprefix('lin:')}", "muniment:Making")
        self.relate("wasGeneratedBy", entity=token, activity=making)
        used = [self.claim(given) for given in answer.inputs]
        if answer.capture:
            used.append(self._record(answer))
        for name in used:
            self.relate("wasDerivedFrom", generatedEntity=token, usedEntity=name, activity=making)
        if answer.match:  # the making used these, but the value is not derived from them
            used += [self.claim(matched) for matched in answer.match.claims]
        for name in used:
            self.relate("used", activity=making, entity=name)
        if answer.rule and answer.rule.name != "correction":
            by = "a worker" if is_stamped(answer) else f"Muniment {__version__}"
            agent = self.add("agent", f"store:software/{quote(by)}", "prov:SoftwareAgent", by)
            self.relate("wasAssociatedWith", activity=making, agent=agent, plan=self._rule(answer.rule))
        for decision in answer.decisions:
            # A correction is used by its own claim alone. Whatever rests on it is derived from that claim.
            if decision.kind != "correct" or (answer.rule and answer.rule.name == "correction"):
                self.relate("used", activity=making, entity=self._decision(decision))
        return token

    def _entity(self, answer: Why) -> str:
        """Entities of different kinds may have one id."""
        group = "entity" if answer.kind == self._main_kind else f"kind/{answer.kind}"
        kind = None if answer.kind == MAIN else answer.kind
        return self.add("entity", f"store:{group}/{quote(answer.entity)}", "muniment:Entity", answer.entity, kind=kind)

    def _record(self, answer: Why) -> str:
        capture, file = answer.capture, answer.file
        assert capture
        dates = {"published": capture.published, "collected": capture.collected, "licence": answer.licence}
        whole = self.add("entity", capture.address, "muniment:Capture", capture.name, **dates)
        publisher = self.add("agent", f"store:source/{quote(str(answer.source))}", "prov:Organization", answer.source)
        self.relate("wasAttributedTo", entity=whole, agent=publisher)
        page = whole
        if file:
            page = self.add("entity", file.address, "muniment:Page", file.name)
            self.members["entity"][page]["muniment:verbatim"] = file.verbatim
            if file.url:
                self.members["entity"][page]["prov:location"] = file.url
        if page != whole:
            self.relate("hadMember", collection=whole, entity=page)
        place = in_words(answer.locator or {}, ", ")
        raw = [f"{name} = {text}" for name, text in answer.raw.items()] or None
        name = f"store:record/{short(version_of(page, place, answer.raw), 32)}"
        self.add(
            "entity",
            name,
            "muniment:Record",
            place,
            key=answer.match.key if answer.match else None,
            raw=raw,
            link=answer.link,
        )
        self.relate("wasDerivedFrom", generatedEntity=name, usedEntity=page)
        return name

    def _rule(self, rule: RuleInfo) -> str:
        self.add("entity", rule.version, "prov:Plan", rule.name, steps="; ".join(rule.steps), notes=rule.notes)
        for table in filter(None, (rule.table, rule.rate, rule.reply, *rule.evidence)):
            self.add("entity", table.address, "muniment:Table", table.name)
            self.relate("wasDerivedFrom", generatedEntity=rule.version, usedEntity=table.address)
        return rule.version

    def _decision(self, info: DecisionInfo) -> str:
        """The corrections of one table may have reasons of their own. Each further reason gets a numbered name."""
        reasons = self._reasons.setdefault(info.run_id, {})
        number = reasons.setdefault(info.reason, len(reasons) + 1)
        name = f"store:decision/{info.run_id}"
        if number > 1:
            name += f"/{number}"
        self.add(
            "entity",
            name,
            "muniment:Decision",
            info.summary,
            reason=info.reason,
            time=info.time,
        )
        person = self.add("agent", f"store:actor/{quote(info.actor, safe='')}", "prov:Person", info.actor)
        self.relate("wasAttributedTo", entity=name, agent=person)
        for file in info.evidence:
            self.add("entity", file.address, "muniment:Evidence", file.name)
            self.relate("wasDerivedFrom", generatedEntity=name, usedEntity=file.address)
        return name
