"""Answers a prompt with SmolLM2-135M, which is fetched and compiled on first use."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
HERE = Path(__file__).resolve().parent
TEMPLATE = (
    "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
    "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
)


def build(folder: Path, opgraph: str) -> Path:
    program, sources = folder / "chat", [HERE / "smollm.og", HERE / "main.c"]
    newest = max(path.stat().st_mtime for path in [*sources, Path(opgraph)])
    if program.exists() and program.stat().st_mtime > newest:
        return program
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources:
        shutil.copy(source, folder)
    (folder / "model.safetensors").unlink(missing_ok=True)
    (folder / "model.safetensors").symlink_to(hf_hub_download(REPOSITORY, "model.safetensors"))
    for command in (
        [opgraph, "build", "smollm.og", "--quantize", "int4", "-o", "libsmollm.so"],
        ["cc", "-O2", "main.c", "-L.", "-lsmollm", "-Wl,-rpath,$ORIGIN", "-o", program.name],
    ):
        subprocess.run(command, cwd=folder, check=True)
    return program


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--temperature", type=float, default=0.2, help="0 is greedy")
    parser.add_argument("--tokens", type=int, default=400, help="the most to give")
    parser.add_argument("--folder", type=Path, default=Path("build/chat"), help="for the library")
    arguments = parser.parse_args()
    if not (opgraph := shutil.which("opgraph")):
        parser.error("opgraph is not on the PATH")
    program = build(arguments.folder.resolve(), str(Path(opgraph).resolve()))

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    prompt, stream = (
        tokenizer.encode(TEMPLATE.format(arguments.prompt)).ids,
        DecodeStream(skip_special_tokens=True),
    )
    command = [str(program), str(arguments.temperature), str(arguments.tokens)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as loop:
        assert loop.stdin and loop.stdout and loop.stderr
        with loop.stdin:
            print(*prompt, file=loop.stdin)
        for line in loop.stdout:
            print(stream.step(tokenizer, int(line)) or "", end="", flush=True)
        print(loop.stderr.read(), end="", file=sys.stderr)
    return loop.returncode


if __name__ == "__main__":
    sys.exit(main())
