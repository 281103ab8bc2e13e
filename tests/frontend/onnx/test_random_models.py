"""Random models against ONNX Runtime. OPGRAPH_MODEL_SEEDS=FIRST:END tries others."""

import os

import numpy as np
import pytest
from harness import Call, Failure
from random_models import generate
from small_models import save

SEEDS = range(*map(int, os.environ.get("OPGRAPH_MODEL_SEEDS", "0:20").split(":")))
UNBOUNDED_TILES = [808, 2267]


@pytest.mark.portable
@pytest.mark.parametrize("seed", sorted({*SEEDS, *UNBOUNDED_TILES}))
def test_random_model(opgraph, seed):
    model, feed, outputs = generate(seed)
    flags = ["-O0"] if seed % 5 == 4 else []
    [got] = opgraph.build(save(opgraph, model), *flags).run([Call("model", feed)])
    assert not isinstance(got, Failure), got
    for value in outputs:
        want = value.array
        assert (got[value.name].dtype, got[value.name].shape) == (want.dtype, want.shape)
        allowed = 0 if value.exact else 1e-4 * max(1, np.abs(want).max())
        assert np.abs(got[value.name] - want).max() <= allowed, value.name
