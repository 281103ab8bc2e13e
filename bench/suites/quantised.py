"""The suite of quantised models, against ONNX Runtime, OpenVINO and their own f32 originals."""

from __future__ import annotations

from ..harness.ours import build
from ..harness.race import Arena
from ..harness.records import OURS, Options, Row, Table, race_table
from ..models.fetch import model_path
from ..models.quantise import RECIPES
from .models import cases_of, contestants

TEXT: list[tuple[int, ...]] = [(1, 16), (4, 128)]
IMAGES: list[tuple[int, ...]] = [(1,), (8,)]

# One value rounded the other way spreads through the layers, and without VNNI the peers' sums
# saturate. So this catches only nonsense, and it is the tests that hold the answers to account.
TOLERANCE = 0.6


def run(options: Options) -> list[Table]:
    factories = contestants(options)
    rows: list[Row] = []
    originals: dict[tuple[str, int | str], float] = {}
    against = Table(
        "Against the f32 original",
        ["Model", "Size", "Times as fast", "Library over file"],
        [],
    )
    for name in filter(options.wants, RECIPES):
        original, model = RECIPES[name][0], model_path(name)
        sizes = IMAGES if "net" in name else TEXT
        library = build(options, model)
        with Arena(options) as arena:
            raced = [arena.race(c, factories) for c in cases_of(name, library, sizes, TOLERANCE)]
            if (original, raced[0].size) not in originals:
                for case in cases_of(original, build(options, model_path(original)), sizes):
                    alone = arena.race(case, {OURS: factories[OURS]})
                    originals[original, case.size] = alone.seconds(OURS)
        rows += raced
        growth = library.stat().st_size / model.stat().st_size
        against.cells += [
            [
                name,
                str(r.size),
                f"{originals[original, r.size] / r.seconds(OURS):.2f}",
                f"{growth:.2f}",
            ]
            for r in raced
            if OURS in r.turns
        ]
    return [table for table in (race_table("Quantised models", rows), against) if table.cells]
