import subprocess
from ast import literal_eval
from collections import defaultdict, namedtuple
from pathlib import Path

import pytest
from harness import ROOT
from ranks import mpirun

Report = namedtuple("Report", "status sent collectives votes extents offsets message")


@pytest.fixture(scope="session")
def caller(tmp_path_factory):
    program = tmp_path_factory.mktemp("caller") / "caller"
    source = Path(__file__).with_name("caller.c")
    subprocess.run(["mpicc", f"-I{ROOT}", source, "-o", program, "-rdynamic", "-ldl"], check=True)

    def call(opgraph, source, ranks, group=None, sizes=()):
        """For each graph, each rank's report."""
        library = opgraph.build(source).path
        text = mpirun(opgraph.folder, "-n", ranks, program, library, group or ranks, *sizes).stdout
        reports = defaultdict(list)
        for line in text.splitlines():
            name, _, *counts, extents, offsets, message = line.split(" ", 8)
            geometry = literal_eval(extents), literal_eval(offsets)
            reports[name].append(Report(*map(int, counts), *geometry, message))
        return reports

    return call
