"""What `add` works out from a table that it has never seen: its key, and the type of each column.

It looks at the whole table, and tries each type with the rules that a build will run. Where no key is obvious it
refuses, and lists the candidates. It only advises: what it chooses is written to the project file.

Start at `source.infer`.
"""
