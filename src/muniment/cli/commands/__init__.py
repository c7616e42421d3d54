"""A module for each command or small family, with its options, its examples and how its result is shown."""
