"""Work that takes several parts in turn: a build, an `add`, a decision, the demo.

A build or a decision is one run, or none if it fails. The project file changes only once the work that it describes has
succeeded. Start at `building.build`.
"""
