"""Races opgraph against other compilers and runtimes. Run it with scripts/bench."""
