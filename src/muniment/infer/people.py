"""Whether a column's cells are people's names, whatever the column is called.

Names cannot be told from other words by their shape. But a few given names are so common that any list of people has
them in plenty, which a list of streets or towns does not.
"""

import re

_GIVEN_NAMES = """
    aaron adam ahmed alan albert alice amanda amy ana andrea andrew angela ann anna anne anthony antonio arthur barbara
    benjamin betty beverly bob brenda brian bruce carl carlos carmen carol carolyn catherine charles cheryl chris
    christine christopher cynthia dan daniel david deborah debra dennis diane donald donna doris dorothy douglas edward
    elizabeth emily emmanuel eric fatima francisco frank fred gary george gerald giuseppe gloria gregory hans harold
    helen henry jack jacques james jan jane janet janice jason jean jeff jeffrey jennifer jerry jessica jim joan joe
    john jonathan jorge jose josé joseph joshua joyce juan judith judy julie karen kathleen kathryn keith kenneth kevin
    kimberly larry laura linda lisa luis manuel margaret maria maría marie marilyn mark martha mary matthew melissa
    michael michel michelle miguel mike mohamed mohammed muhammad nancy nicholas pamela patricia patrick paul pedro
    peter philip pierre ralph raymond rebecca richard robert roger ronald rosa ruth samuel sandra sarah scott sharon
    shirley stephanie stephen steve steven susan teresa theresa thomas timothy tom walter william
"""
_GIVEN = frozenset(_GIVEN_NAMES.split())
_PATRONYMIC = re.compile(r"(?:[оеє]вич|йович|[іїое]вна)$")
_PLACE = re.compile(
    r"^(?:\d|(?:st|saint|san|santa|fort|lake|mount|port|rue|calle|via|avenida)\b)"
    r"|\b(?:st|street|rd|road|ave?|avenue|ln|lane|dr|drive|way|ct|court|pl|place|blvd|cir|circle|ter|terrace|hwy"
    r"|park|school|elementary|high|middle|county|township|heights|estates|addition|subdivision)\.?$"
)
_MOST_WORDS = 8


def are_names_of_people(cells: list[str]) -> bool:
    """Whether at least a fifth of the different cells, and three or more, look like a person's name."""
    different = {cell.casefold() for cell in cells if cell}
    names = sum(map(_is_name, different))
    return names >= 3 and 5 * names >= len(different)


def _is_name(cell: str) -> bool:
    if len(cell) > 100 or _PLACE.search(cell):
        return False
    words = re.findall(r"[^\W\d_]+", cell)
    return 1 < len(words) <= _MOST_WORDS and any(word in _GIVEN or _PATRONYMIC.search(word) for word in words)
