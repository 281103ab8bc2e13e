"""Published models, each compiled once and run at several sizes against ONNX Runtime.

Two of them must first be exported by PyTorch, so they run only if OPGRAPH_EXPORTED_MODELS is set.
"""

import os

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import ROOT, Call
from harness.examples import run_example
from small_models import agree

from bench.models.fetch import model_path
from bench.suites.shipped import MODELS

exported = pytest.mark.skipif(
    not os.environ.get("OPGRAPH_EXPORTED_MODELS"), reason="OPGRAPH_EXPORTED_MODELS is not set"
)


@pytest.fixture
def minilm():
    try:
        return model_path("minilm")
    except OSError as error:
        pytest.skip(f"MiniLM cannot be downloaded: {error}")


def sentences(rng, batch, length):
    ids = rng.integers(0, 30522, (batch, length))
    mask = np.arange(length) < rng.integers(1, length + 1, (batch, 1))
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": ids % 2}


def compare(opgraph, path, feeds):
    graph = opgraph.build(path).open()[path.stem]
    session = onnxruntime.InferenceSession(path)
    for feed in feeds:
        (got,), (want,) = graph(**feed).values(), session.run(None, feed)
        assert got.shape == want.shape
        assert np.abs(got - want).max() <= 1e-4 * np.abs(want).max()


def test_minilm(opgraph, rng, minilm):
    sizes = [(1, 1), (1, 16), (3, 37), (2, 128)]
    compare(opgraph, minilm, [sentences(rng, *size) for size in sizes])


def test_the_example_embeds_sentences(opgraph, minilm):
    (opgraph.folder / "minilm.onnx").symlink_to(minilm)
    printed = [
        float(line.split()[0]) for line in run_example(opgraph, "embed_sentences").splitlines()
    ]
    session, embeddings = onnxruntime.InferenceSession(minilm), []
    for line in (opgraph.folder / "sentences.txt").read_text().splitlines():
        ids = np.array([line.partition("#")[0].split()], np.int64)
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, feed)[0][0].mean(0)
        embeddings.append(mean / np.linalg.norm(mean))
    assert np.allclose(printed, np.array(embeddings) @ embeddings[0], atol=0.006)


@exported
def test_resnet18(opgraph, rng):
    feeds = [{"image": rng.standard_normal((n, 3, 224, 224), np.float32)} for n in (1, 2, 5)]
    compare(opgraph, model_path("resnet18"), feeds)


@exported
def test_distilgpt2(opgraph, rng):
    sizes = [(1, 1), (1, 16), (3, 37), (2, 128)]
    feeds = [{"input_ids": rng.integers(0, 50257, size)} for size in sizes]
    compare(opgraph, model_path("distilgpt2"), feeds)


def test_minilm_keeps_its_embeddings_at_8_bits(opgraph, minilm):
    lines = (ROOT / "examples/embed_sentences/sentences.txt").read_text().splitlines()
    graphs = [opgraph.build(minilm, *f).open()["minilm"] for f in ([], ["--quantize", "int8"])]
    for line in lines:
        ids = np.array([line.partition("#")[0].split()], np.int64)
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        a, b = (graph(**feed)["last_hidden_state"][0].mean(0) for graph in graphs)
        assert 0.99 < a @ b / np.linalg.norm(a) / np.linalg.norm(b) < 0.999999


@pytest.mark.parametrize("name", [name for name in MODELS if name.startswith("silero")])
def test_silero_vad(opgraph, name):
    feeds = [MODELS[name].feed(size) for size in (1, 3)]
    if name == "silero_vad":
        feeds.append({**feeds[0], "input": feeds[0]["input"][:, :288], "sr": np.array(8000)})
    agree(opgraph, onnx.load(model_path(name)), *feeds)


def test_silero_vad_keeps_its_state(opgraph):
    path, feed = model_path("silero_vad"), MODELS["silero_vad"].feed(2)
    (got,) = opgraph.build(path, "--state", "state=stateN").run([Call("silero_vad", feed)])
    for name, want in zip(["output", "state"], onnxruntime.InferenceSession(path).run(None, feed)):
        np.testing.assert_allclose(got[name], want, atol=1e-4)
