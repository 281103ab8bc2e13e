"""Races opgraph against other compilers and runtimes. Run it with scripts/bench."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GRAPHS = ROOT / "bench/graphs"  # what opgraph compiles
TIMERS = ROOT / "bench/timers"  # programs that time a call without Python
