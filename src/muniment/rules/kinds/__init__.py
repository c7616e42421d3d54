"""The kinds of rule, one to a module: its setting and checks, its definition, its evaluation and its description.

To add one, subclass `base.RuleKind` in a module that is named after its key, list it in `project/rule_kinds.py`, and
give `model.rules.RuleDefinition` a member to store it in. `domain` is the shortest example, and `lookup` a full one.

Reading muniment.toml imports the kinds that it uses, and must stay quick. So a kind imports Arrow, and whatever
imports Arrow, inside the methods that need it.
"""
