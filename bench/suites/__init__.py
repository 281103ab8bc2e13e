"""A module for each suite, with a function `run(options: Options) -> list[Table]`."""
