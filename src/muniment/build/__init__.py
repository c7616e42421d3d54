"""Pure steps from captures to tables, the plan that runs the ones that are out of date, and the recording of decisions.

Start with `project.py` for a build, and with `decide.py` for a decision.

Invariants:
- A step is named by its inputs, so one whose inputs have not changed is not run again.
- Lapses (`reviews.py`) depend on the state alone, and not on which run brought which capture.
"""
