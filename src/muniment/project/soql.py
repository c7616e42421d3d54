"""Which columns a Socrata `$select` gives. Its rows cannot tell, because they leave out whatever is null."""

import re
from collections.abc import Sequence

_TOKEN = re.compile(r"'(?:[^']|'')*'|\"(?:[^\"\\]|\\.)*\"|`[^`]*`|:\*|[:@\w]+|\S")


def selected(select: str, columns: Sequence[str]) -> dict[str, str | None]:
    """The name of each output, and which of the dataset's `columns` it is; None if it is computed.

    An expression without `AS` is left out, since the server makes up its name.
    """
    known = {column.lower(): column for column in columns}
    outputs: dict[str, str | None] = {}
    for words in _selections(select):
        if words[0] == "*":  # perhaps followed by (EXCEPT a, b)
            outputs |= {column: column for name, column in known.items() if name not in words[3:]}
        elif len(words) == 1 and words[0] in known:
            outputs[known[words[0]]] = known[words[0]]
        elif len(words) > 2 and words[-2] == "as":
            outputs[words[-1]] = known.get(words[0]) if len(words) == 3 else None
    return outputs


def _selections(select: str) -> list[list[str]]:
    """The words of each selection, in lower case and without backticks."""
    selections: list[list[str]] = [[]]
    depth = 0
    for token in _TOKEN.findall(select):
        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
        if token == "," and not depth:
            selections.append([])
        else:
            selections[-1].append(token.strip("`").lower())
    return [words for words in selections if words]
