"""The opgraph command."""

import itertools
import os
import resource
import shutil
import subprocess
import zlib
from functools import cache
from pathlib import Path

import numpy as np

from . import foreign
from .isolation import HANG_SECONDS, Failure, Unavailable, bisect, in_child
from .library import Library
from .values import DTYPES

ROOT = Path(__file__).resolve().parents[2]

CPU_FLAGS = {
    "x86-64-v3": {"avx2", "bmi2", "f16c", "fma"},
    "x86-64-v4": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}


class CommandFailed(AssertionError):
    def __init__(self, process):
        super().__init__(f"exit status {process.returncode}\n{process.stderr[:3000]}")
        self.process = process

    def failure(self):
        orderly = self.process.returncode == 1 and "Sanitizer" not in self.process.stderr
        return Failure(str(self), reported=orderly)


def load_npy(path):
    """NumPy's format has no name for bf16, and holds it as two bytes of nothing."""
    x = np.load(path)
    return x.view(DTYPES["bf16"]) if x.dtype.kind == "V" else x


def fake_linker(folder, script):
    """An environment in which the linker is this bash script."""
    path = folder / "fake ld"
    path.write_text(f"#!/bin/bash\n{script}\n")
    path.chmod(0o755)
    return os.environ | {"OPGRAPH_LD": str(path)}


@cache
def gpu_architectures():
    """Those of ours that the installed ptxas knows, if there is one."""
    if not shutil.which("ptxas"):
        return []
    manual = subprocess.run(["ptxas", "--help"], capture_output=True, text=True).stdout
    return [name for name in ("sm_75", "sm_80", "sm_90", "sm_100") if f"'{name}'" in manual]


@cache
def is_sanitized(binary):
    """By its symbols: LLVM itself has the name among its strings."""
    return b"__asan_init" in subprocess.check_output(["nm", "--dynamic", binary])


class Built:
    """A shared library on disk."""

    def __init__(self, path, target):
        self.path, self.target = path, target

    def open(self):
        """Loads it into this process."""
        return Library(self.path)

    def run(self, calls):
        """For each Call, its outputs by name or a Failure."""
        return bisect(self._attempt, list(calls))

    def _attempt(self, calls):
        cpu = self.target.removesuffix("-windows")
        if not CPU_FLAGS.get(cpu, set()) <= set(Path("/proc/cpuinfo").read_text().split()):
            raise Unavailable(f"this CPU is not {cpu}")
        if foreign.is_foreign(self.target):
            return foreign.run(self.target, self.path, calls)
        return in_child(lambda: self.open().run(calls))


class Compiler:
    def __init__(self, binary, folder, target="native"):
        self.binary, self.folder, self.target = Path(binary), Path(folder), target
        self._numbers = itertools.count()

    def __call__(self, *arguments, status=0, **options):
        """Runs the command in the folder. `status=None` accepts any exit status."""
        process = subprocess.run(
            [self.binary, *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=HANG_SECONDS,
            **options,
        )
        if status is not None and process.returncode != status:
            raise CommandFailed(process)
        return process

    def capped(self, *arguments, **options):
        """With 2 GB of memory, 1 MB of stack and 20 s of a CPU: far more than linear work needs."""

        def set_caps():
            caps = {"AS": 2 << 30, "STACK": 1 << 20, "CPU": 20}
            for name, cap in caps.items():
                resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (cap, cap))

        # A sanitizer reserves more address space than any cap allows.
        return self(
            *arguments, preexec_fn=None if is_sanitized(self.binary) else set_caps, **options
        )

    def fresh(self, pattern):
        return self.folder / pattern.format(next(self._numbers))

    def file(self, source):
        """A path stands for itself; text is saved first."""
        if isinstance(source, Path):
            return source
        path = self.fresh("graphs{}.og")
        path.write_text(source)
        return path

    def build(self, source, *flags, target=None):
        target = target or self.target
        path = self.fresh("libgraphs{}" + foreign.extension(target))
        self("build", self.file(source), "--prefix", "t_", "--target", target, "-o", path, *flags)
        if target.startswith("cuda") and gpu_architectures():
            self._assemble(self.dump(source, "--target", target, "--emit", "ptx", *flags))
        return Built(path, target)

    def _assemble(self, ptx):
        """An emulator takes PTX that a GPU would not. Architectures take turns, to save time."""
        if ".entry" not in ptx:
            return
        path, names = self.fresh("kernels{}.ptx"), gpu_architectures()
        path.write_text(ptx)
        names = names[1:] if ".target sm_80" in ptx else names
        if os.environ.get("OPGRAPH_PTXAS") != "all":
            names = [names[zlib.crc32(ptx.encode()) % len(names)]]
        for name in names:
            command = ["ptxas", "-O0", f"-arch={name}", path, "-o", path.with_suffix(".cubin")]
            process = subprocess.run(command, capture_output=True, text=True)
            if process.returncode != 0:
                raise CommandFailed(process)

    def dump(self, source, *flags):
        return self("dump", self.file(source), *flags).stdout

    def kernel_count(self, source, *flags):
        lines = self.dump(source, "--emit", "kernels", *flags).splitlines()
        return sum(line.lstrip().startswith("kernel ") for line in lines)

    def evaluate(self, source, calls):
        """As Built.run, with the compiler's reference evaluator in place of generated code."""
        folder = self.fresh("evaluate{}")
        folder.mkdir()
        lines = []
        for number, call in enumerate(calls):
            words = ["--graph", call.graph, "--seed", str(call.seed), "-o", f"{folder}/{number}"]
            for position, (name, value) in enumerate(call.inputs.items()):
                np.save(folder / f"{number}_{position}.npy", value)
                words.append(f"{name}={folder}/{number}_{position}.npy")
            lines.append("\t".join(words) + "\n")
        (folder / "batch").write_text("".join(lines))
        try:
            self("run", self.file(source), "--evaluate", "--batch", folder / "batch")
            return [
                {path.stem: load_npy(path) for path in (folder / str(number)).iterdir()}
                for number in range(len(calls))
            ]
        finally:
            shutil.rmtree(folder)
