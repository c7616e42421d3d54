"""The project file, muniment.toml: reading it into settings, checking it, and adding to it.

Settings are frozen. What cannot be meant is refused before anything runs, with its place in the file. Reading the file
opens no other file and loads no heavy library, and no address that it accepts holds a credential.

Start at `load.parse`. `settings` has the keys, and `rule_kinds` lists the kinds of rule, which bring their own.
"""
