"""Twins are numbered, and told apart in later releases, by all of their cells. An erased one keeps its number."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from muniment.rules import keys
from muniment.support.columns import texts, whole


def twin_number(key: str) -> int:
    """Which of its twins a record without an id is, from 1."""
    return int(key.partition("-")[2] or 1)


def with_twins_in_place(parts: Sequence[pa.Table], numbers: Mapping[int, int]) -> list[pa.Table]:
    """The parts, in which the records at these positions have these numbers. Their twins keep their order."""
    if not (numbers and parts):
        return list(parts)
    rows = pa.concat_tables(part.select(["position", "key"]) for part in parts)
    hashes = keys.without_numbers(rows["key"])
    is_erased = whole(pc.is_in(rows["position"], pa.array(list(numbers), pa.int64())))
    is_kin = pc.is_in(hashes, hashes.filter(is_erased))
    kin = [(row["position"], row["key"]) for row in rows.filter(is_kin).to_pylist()]
    groups = defaultdict[str, dict[int, str]](dict)
    for position, key in sorted(kin, key=lambda row: twin_number(row[1])):
        groups[key.partition("-")[0]][position] = key
    moved: dict[int, str] = {}
    for digits, group in groups.items():
        moved |= _renumbered(digits, group, numbers)
    return keys.with_keys(parts, pc.replace_with_mask(whole(rows["key"]), is_kin, texts(moved[at] for at, _ in kin)))


def _renumbered(digits: str, group: Mapping[int, str], numbers: Mapping[int, int]) -> dict[int, str]:
    """The key at each position of some twins, which are given in the order of their numbers."""
    found: dict[int, str] = {}
    free = list(group.values())
    for position in filter(numbers.__contains__, group):
        key = digits if numbers[position] == 1 else f"{digits}-{numbers[position]}"
        if key not in found.values():
            found[position] = key
            if key in free:
                free.remove(key)
            elif group[position] in free:  # it was a new twin, and so takes no other's number
                free.remove(group[position])
    others = [position for position in group if position not in found]
    return found | dict(zip(others, free, strict=False))
