"""The query languages of Socrata and ArcGIS: parsed, checked for types, and written again for SQLite.

SoQL follows the grammar in socrata-platform/soql-reference. ArcGIS takes "standardized queries", a part of SQL-92.
Whatever is not understood here is refused, so a client that passes has sent nothing doubtful.
"""

import re
from datetime import UTC, datetime
from typing import NamedTuple

TOKEN = re.compile(
    r"\s*('(?:[^']|'')*'|`[:\w-]+`|:\*|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?|:?[^\W\d]\w*(?:\.\w+)*|<=|>=|<>|!=|[-=<>(),*])"
)
SQL_WORDS = "and asc between by desc distinct from group in is join like not null on or order select where"
SOQL_WORDS = f"{SQL_WORDS} except first full inner last left limit offset outer right search"
FLOATING_TIME = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d{1,3})?)?)?")


class RefusedError(Exception):
    """The service would answer with an error."""


class Term(NamedTuple):
    sql: str
    kind: str
    text: str | None = None
    """The content of a quoted literal."""


def text_literal(text):
    return Term("'" + text.replace("'", "''") + "'", "text", text)


class Parser:
    """What the two languages share. `columns` maps each name to its Term."""

    reserved = SQL_WORDS.split()

    def __init__(self, text, columns):
        self.columns = {name.lower(): (name, term) for name, term in columns.items()}
        self.tokens, position, text = [], 0, text.rstrip()
        while position < len(text):
            found = TOKEN.match(text, position)
            if not found:
                raise RefusedError(f"Could not parse the query at character {position + 1}")
            self.tokens.append(found[1])
            position = found.end()

    def whole(self, part):
        """One part of the grammar, with nothing after it."""
        result = getattr(self, part)()
        if self.tokens:
            raise RefusedError(f"Expected end of input, but got {self.tokens[0]}")
        return result

    def peek(self):
        return self.tokens[0].lower() if self.tokens else ""

    def take(self, *words):
        if [token.lower() for token in self.tokens[: len(words)]] != list(words):
            return False
        del self.tokens[: len(words)]
        return True

    def expect(self, word):
        if not self.take(word):
            raise RefusedError(f"Expected {word}, but got {self.peek() or 'end of input'}")

    def next(self):
        if not self.tokens:
            raise RefusedError("Unexpected end of input")
        return self.tokens.pop(0)

    def several(self, item):
        items = [item()]
        while self.take(","):
            items.append(item())
        return items

    def column(self):
        name = self.next()
        if name.lower() in self.reserved:
            raise RefusedError(f"Expected an expression, but got {name}")
        name = self.unquoted(name)
        if name.lower() not in self.columns:
            raise RefusedError(f"No such column: {name}")
        return self.columns[name.lower()]

    def unquoted(self, name):
        return name

    def ordering(self):
        def key():
            name, term = self.column()
            if term.kind == "unsortable":
                raise RefusedError(f"Cannot order by {name}")
            if self.take("desc"):
                return f"{term.sql} DESC"
            self.take("asc")
            return term.sql

        return ", ".join(self.several(key))

    def condition(self):
        sql = self.negation()
        while self.peek() in ("and", "or"):
            sql += f" {self.next()} {self.negation()}"
        return sql

    def negation(self):
        if self.take("not"):
            return f"NOT {self.negation()}"
        if self.take("("):
            inner = self.condition()
            self.expect(")")
            return f"({inner})"
        left = self.value()
        if self.take("is", "null"):
            return f"{left.sql} IS NULL"
        if self.take("is", "not", "null"):
            return f"{left.sql} IS NOT NULL"
        if self.take("in", "("):
            choices = self.several(lambda: self.like(left, self.value()))
            self.expect(")")
            return f"{left.sql} IN ({', '.join(choices)})"
        operator = self.next()
        if operator.lower() not in ("=", "<>", "!=", "<", "<=", ">", ">=", "like"):
            raise RefusedError(f"Expected an operator, but got {operator}")
        return f"{left.sql} {operator} {self.like(left, self.value())}"

    def like(self, left, right):
        """The right side of a comparison, which must have the type of the left."""
        if left.kind != right.kind:
            raise RefusedError(f"Type mismatch: expected {left.kind}, but found {right.kind}")
        return right.sql

    def value(self):
        sign = "-" if self.take("-") else ""
        if self.peek()[:1].isdigit():
            return Term(sign + self.next(), "number")
        if self.peek().startswith("'"):
            return text_literal(self.next()[1:-1].replace("''", "'"))
        return self.column()[1]


class Esri(Parser):
    """A date's literal is read in `zone`, the one in which the layer keeps its dates."""

    def __init__(self, text, columns, zone=UTC):
        super().__init__(text, columns)
        self.zone = zone

    def value(self):
        if self.peek() not in ("date", "timestamp") or not "".join(self.tokens[1:2]).startswith("'"):
            return super().value()
        keyword, text = self.next().lower(), self.next()[1:-1]
        try:
            time = datetime.strptime(text, "%Y-%m-%d" if keyword == "date" else "%Y-%m-%d %H:%M:%S")
        except ValueError:
            raise RefusedError(f"Invalid {keyword}: {text}") from None
        return Term(str(round(time.replace(tzinfo=self.zone).timestamp() * 1000)), "date", text)

    def like(self, left, right):
        if (left.kind, right.kind) == ("day", "date"):
            return text_literal(right.text).sql
        return super().like(left, right)


class SoQL(Parser):
    reserved = SOQL_WORDS.split()

    def unquoted(self, name):
        return name.strip("`")

    def value(self):
        if self.peek() in ("true", "false"):
            return Term(self.next(), "checkbox")
        return super().value()

    def like(self, left, right):
        """A quoted literal takes the type of the other side, if it is a value of that type."""
        text = right.text
        if text is not None and left.kind == "number" and re.fullmatch(r"-?\d+(\.\d+)?", text):
            return text
        if text is not None and left.kind == "calendar_date" and FLOATING_TIME.fullmatch(text):
            return text_literal(datetime.fromisoformat(text).isoformat(timespec="milliseconds")).sql
        if text in ("true", "false") and left.kind == "checkbox":
            return text
        return super().like(left, right)

    def selection(self):
        """The SQL of each output, by its name."""
        names = [name for name, _ in self.columns.values()]
        chosen = []
        for star in (":*", "*"):
            if self.take(star):
                chosen += [self.columns[name.lower()] for name in names if name.startswith(":") == (star == ":*")]
                if not self.take(","):
                    break
        else:
            chosen += self.several(self.output)
        if len({name.lower() for name, _ in chosen}) < len(chosen):
            raise RefusedError("Duplicate alias")
        return {name: term.sql for name, term in chosen}

    def output(self):
        if self.peek() in ("*", ":*"):
            raise RefusedError("Star selections must come at the start of the select-list")
        name, term = ("count", Term("count(*)", "number")) if self.take("count", "(", "*", ")") else self.column()
        return (self.next() if self.take("as") else name), term

    def statement(self):
        self.expect("select")
        parts = {"select": self.selection()}
        if self.take("where"):
            parts["where"] = self.condition()
        if self.take("search"):
            parts["search"] = self.value().text
        if self.take("order", "by"):
            parts["order"] = self.ordering()
        return parts
