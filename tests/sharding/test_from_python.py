"""Graphs with placements, called from Python under mpirun."""

import sys

from ranks import MPI_ENVIRONMENT, mpirun, needs_mpi, spell

SOURCE = spell("""placement p = cpu([2])
    graph g(x: f32[N, 3] on p(S0), counts: i32[2] on p(S0)) -> (y, total: f32[] on p(B), steps) {
      y, total = x * 2, sum(x)
      steps = arange(sum(counts))
    }""")

SCRIPT = """
import numpy as np
import opgraph
import pytest
from mpi4py import MPI

world = MPI.COMM_WORLD
pair = world.Split(world.rank // 2)
f = opgraph.compile("g.og", comm=pair)
x = np.arange(15, dtype="f").reshape(5, 3) + world.rank // 2
own, counts = x[f.pieces(N=5)["x"]], np.int32([1 + pair.rank])
assert len(own) == 3 - pair.rank

def check():
    y, total, steps = f(own, counts, N=5)
    assert np.array_equal(y, own * 2) and total == x.sum() and steps.tolist() == [0, 1, 2]

check()
with pytest.raises(TypeError, match="pass it by name"):
    f(own, counts)
for bad, error in [(x, ValueError), (own.astype(int), TypeError)]:
    with pytest.raises(error if pair.rank else opgraph.CallError, match=r"x: f32\\[N, 3]"):
        f(bad if pair.rank else own, counts, N=5)
with pytest.raises(opgraph.CallError, match="disagree"):
    f(own, counts, N=5 - pair.rank)
check()
with pytest.raises(opgraph.CallError, match="placed on 2 ranks, but is run on 4"):
    opgraph.compile("g.og")(own, counts, N=5)
with pytest.raises(TypeError, match="mpi4py"):
    opgraph.compile("g.og", comm=0)
print("done")
"""


@needs_mpi
def test_pieces_communicators_and_mistakes(opgraph, monkeypatch):
    (opgraph.folder / "g.og").write_text(SOURCE)
    monkeypatch.setitem(MPI_ENVIRONMENT, "OPGRAPH_CACHE", str(opgraph.folder / "cache"))
    process = mpirun(opgraph.folder, "-n", 4, sys.executable, "-m", "mpi4py", "-c", SCRIPT)
    assert process.stdout.count("done") == 4
