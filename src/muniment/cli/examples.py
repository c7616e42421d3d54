"""The examples that end each command's --help."""

import click

EXAMPLES = """
demo town
add parcels.csv --key PIN --jurisdiction us-nc-wake
add parcels_june.csv --name parcels --published 2026-06-01
add --recipe wake_nc
build --plan
build --plan --format markdown
build wake_nc --refresh
status
status --format prometheus
sources --check
recipes --json
export parcels.parquet --recipient "First Title"
export lineage.json --format prov --of 01-014
export https://marquez.example --format openlineage
publish "$DATABASE_URL" --table parcel
deliveries --limit 5
sql "SELECT zoning, count(*) FROM entities GROUP BY 1"
sql "FROM entities WHERE year_built < 1900" -o old.xlsx
attest theirs.csv --source assessor --key PARCEL
backfill plan "$DATABASE_URL" --table parcel --key apn
backfill show 3f2a91c0
backfill approve 3f2a91c0 --reason "The samples are right"
backfill apply 3f2a91c0 "$DATABASE_URL"
why 01-014 year_built
why 01-014 zoning --as-of 2024-06-01
show 01-014 --known-at 3
search "10 mill st"
history 01-014 zoning
diff 1 4
diff assessor@2024-01-15 assessor@2025-01-14
diff assessor --format markdown
conflicts floor_area --tolerance 2%
quarantine assessor --field year_built
impact districts.csv
review --json
log --limit 5
serve --port 8080
verify --against kept.checkpoint
verify evidence.zip
replay --sample 100
replay --all
audit parcels.csv --sample 1000
bundle 01-014 year_built -o evidence.zip
evidence assessor@2025-01-14 -o roll.csv
checkpoint -o kept.checkpoint
accept assessor --reason "The town really did shrink"
withdraw assessor@2025-01-14 --reason "Published by mistake"
correct 01-014 year_built 1876 --reason "The deed says so" --evidence deed.pdf
match listings:L-2207 01-015 --reason "It is the house next door"
unmatch listings:L-2231 03-020 --reason "It is in another town"
merge 01-012 01-011 --reason "Lots combined" --effective 2025-06-01
split 03-020 03-020A 03-020B --reason "Subdivided"
revert 6 --reason "It was the wrong lot"
dismiss 12 --reason "That table was a trial"
retain --reason "The contract has ended"
tiles record base --list expired.txt --source osm=planet.pbf --renderer mapnik@4.0.2
tiles run base --source osm=planet.pbf --renderer mapnik@4.0.2 -- ./render.sh
tiles why base 14/4823/6160 --served received.png
tiles stale base -o redo.txt
tiles diff 3 5
tiles coverage 3 --budget 0.06
tiles stamp base plain.mbtiles -o stamped.pmtiles
tiles build parcels --field zoning --zoom 12-16
tiles list --json
tiles serve parcels.pmtiles
store check
store copy s3://land/evidence
key show
key add "$THEIR_KEY" --reason "The night job"
key retire "$THEIR_KEY" --reason "The laptop was lost"
key rotate --reason "Yearly"
hold 01-014 --reason "Litigation"
purge listings --reason "The licence has ended"
mend roll_2025.csv
""".strip().splitlines()


def attach(command: click.Command, words: str = "") -> None:
    if isinstance(command, click.Group):
        for name, inner in command.commands.items():
            attach(inner, f"{words}{name} ")
    else:
        lines = (f"  muniment {line}" for line in EXAMPLES if f"{line} ".startswith(words))
        command.epilog = "\n".join(["\b", "For example:", *lines])
