"""Checking citations, beside the bare extraction of their document's text; and, with real bylaws, how many are found.

Usage: python benchmarks/citations.py [--pages N] [--citations N] [--rounds N]
       python benchmarks/citations.py BYLAW.pdf...     (needs pdftotext)
"""

import argparse
import csv
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from reportlab.pdfgen import canvas
from timing import Timer, apart

EXTRACT = "import sys, pypdfium2; [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(sys.argv[1])]"
PLAIN = """
[fields]
length = { type = "decimal", unit = "ft" }

[sources.standards]
path = "../standards.csv"
jurisdiction = "j"
key = "id"
fields = { length = { from = "feet" } }
"""
CITED = PLAIN.replace('"feet"', '"feet", cite = { document = "bylaw", quote = "quote", page = "page" }')
CITED += '[documents.bylaw]\njurisdiction = "j"\nreleases = { 2020-01-01 = "../bylaw.pdf" }\n'
LABELS = ("Front yard", "Side yard", "Rear yard", "Lot frontage", "Lot depth", "Building height")
WORDS = re.findall(
    r"\w+", "the board shall permit any use of land or structure which is in keeping with this plan only"
)
MEASURE = re.compile(r"\d\)?\s*(\S?eet|foot|ft\b|acres?|sq|percent|%|stories)|\((feet|acres)\).*\d", re.IGNORECASE)


def write_files(folder, pages, citations):
    chance, rows = random.Random(1), []
    document = canvas.Canvas(str(folder / "bylaw.pdf"), invariant=True)
    for page in range(1, pages + 1):
        lines = [f"Section {page}.1 R-{page} District"]
        lines += [" ".join(chance.choices(WORDS, k=17)).capitalize() + "." for _ in range(32)]
        for label in LABELS:
            feet = chance.randrange(10, 200, 5)
            lines.append(f"{label} minimum: {feet} feet")
            rows.append([feet, lines[-1], page])
            if chance.random() < 0.7:  # the rest are repeated on many pages
                lines[-1] = rows[-1][1] = f"{lines[-1]} where {' '.join(chance.choices(WORDS, k=6))}."
        document.setFontSize(10)
        for number, line in enumerate([*lines, str(page)]):
            document.drawString(60, 790 - 18 * number, line)
        document.showPage()
    document.save()
    with (folder / "standards.csv").open("w", newline="") as file:
        sample = ([number, *row] for number, row in enumerate(chance.sample(rows, citations)))
        csv.writer(file).writerows([["id", "feet", "quote", "page"], *sample])


def cost(options):
    timer = Timer()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        apart(write_files, folder, options.pages, options.citations)
        for _ in range(options.rounds):
            timer("Extract the text", sys.executable, "-c", EXTRACT, folder / "bylaw.pdf")
            for work, project in (("Build without `cite`", PLAIN), ("Build with `cite`", CITED)):
                shutil.rmtree(folder / "project", ignore_errors=True)
                (folder / "project").mkdir()
                (folder / "project/muniment.toml").write_text(project)
                built = timer.muniment(work, folder / "project", "build")
                assert built["sources"]["standards"]["claims"] == options.citations, built
    timer.table([(name, None) for name in timer.seconds])
    extract, plain, cited = (sorted(taken)[len(taken) // 2] for taken in timer.processor.values())
    print(f"\nCitations add {(cited - plain) / extract:.1f} times the processor time of the extraction.")


def finding(paths):
    """Each line with a measure, as `pdftotext -layout` gives it, is a quote. Then one of its digits is changed."""
    from muniment.passages.choosing import choose, numbering_of
    from muniment.passages.quotes import occurrences
    from muniment.read.documents import read_document

    chance, totals = random.Random(1), Counter()
    names = ["Lines", "Located", "Ambiguous", "Missed", "Found with a digit changed", "Of those, really on the page"]
    print("| Bylaw |", " | ".join(names), "|\n|---|" + "--:|" * len(names))
    for path in paths:
        document, counts = read_document(path), Counter()
        text = subprocess.run(["pdftotext", "-layout", path, "-"], capture_output=True, text=True, check=True).stdout
        pages = text.split("\f")
        lines = [(line, n) for n, page in enumerate(pages, 1) for line in page.splitlines() if MEASURE.search(line)]
        numbering = numbering_of(document, [(occurrences(document, line), str(n)) for line, n in lines])
        for line, page in lines:
            places = choose(document, line, occurrences(document, line), str(page), numbering).places
            outcome = "Located" if len(places) == 1 else "Ambiguous"
            counts.update(["Lines", outcome if places and all(page in one.pages for one in places) else "Missed"])
            digit = chance.choice(list(re.finditer(r"\d", line)))
            changed = f"{line[: digit.start()]}{(int(digit[0]) + chance.randint(1, 9)) % 10}{line[digit.end() :]}"
            if len(choose(document, changed, occurrences(document, changed), str(page), numbering).places) == 1:
                counts[names[4]] += 1
                counts[names[5]] += " ".join(changed.split()).rstrip(".") in " ".join(pages[page - 1].split())
        totals += counts
        print(f"| {path.name} |", " | ".join(str(counts[name]) for name in names), "|")
    print("| All |", " | ".join(str(totals[name]) for name in names), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("bylaws", nargs="*", type=Path)
    parser.add_argument("--pages", type=int, default=300)
    parser.add_argument("--citations", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.bylaws:
        finding(options.bylaws)
    else:
        cost(options)
