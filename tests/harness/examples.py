"""Builds an example with the commands at the top of its main.c, and runs it."""

import os
import re
import shutil
import subprocess

from .compiler import ROOT


def run_example(opgraph, name, examples=ROOT / "examples"):
    shutil.copytree(examples / name, opgraph.folder, dirs_exist_ok=True)
    commands = re.findall(r"^ \*   (.*)", (opgraph.folder / "main.c").read_text(), re.MULTILINE)
    assert len(commands) == 2
    path = f"{opgraph.binary.parent}:{os.environ['PATH']}"
    return subprocess.check_output(
        ["bash", "-ec", "\n".join(commands)],
        cwd=opgraph.folder,
        env=os.environ | {"PATH": path},
        text=True,
    )
