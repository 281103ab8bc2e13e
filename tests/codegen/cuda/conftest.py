import pytest
from harness import Compiler


@pytest.fixture
def cuda(opgraph):
    if not opgraph.target.startswith("cuda"):
        pytest.skip("runs with --target cuda")
    return Compiler(opgraph.binary, opgraph.folder, "cuda")
