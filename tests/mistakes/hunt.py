#!/usr/bin/env python3
"""Makes each planted mistake in turn, and prints the test that catches it.

The tests are first run once, to learn which of them reach which mistake. Only those can catch it,
and the ones that reach it most often for their time go first.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PYTEST = [sys.executable, "-m", "pytest", "-c", "pytest.ini", "-q", "-p", "no:cacheprovider"]
# These build from the sources, or spend their time elsewhere than in the passes.
UNCONCERNED = ["project/test_install.py", "project/test_release.py", "python", "systems", "runtime"]
SUITES = {
    "native": [".", *(f"--ignore={path}" for path in UNCONCERNED)],
    "cuda": ["codegen/cuda", "sharding/test_gpus.py"],
}


def run(command, folder, seconds=None, **variables):
    """Its status and output. The status is None if it had to be stopped."""
    environment = os.environ | {"OPGRAPH": str(folder / "build/opgraph"), **variables}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        command, cwd=ROOT / "tests", env=environment, start_new_session=True, **options
    ) as process:
        try:
            output = process.communicate(timeout=seconds)[0]
            return process.returncode, output
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return None, process.communicate()[0]


def survey(folder, target):
    """For each mistake that is reached, its tests and how long each takes, the likeliest first."""
    log, report = folder / f"{target}.log", folder / f"{target}.report"
    if not report.exists():
        log.write_text("")
        command = [*PYTEST, *SUITES[target], "--target", target, "-n", "auto", "--durations=0"]
        report.write_text(run(command, folder, OPGRAPH_MISTAKE_LOG=str(log))[1])
    # Some need more than the command, which is all that is built here.
    failing = "".join(re.findall(r"^(?:FAILED|ERROR) .*", report.read_text(), re.M))
    timed = re.findall(r"^([\d.]+)s call +(.*)", report.read_text(), re.M)
    seconds = defaultdict(float, {test: float(time) for time, test in timed})
    visits = defaultdict(Counter)
    for number, count, test in re.findall(r"^(\d+)\t(\d+)\t(.*) \(\w+\)$", log.read_text(), re.M):
        if test not in failing:
            visits[int(number)][test] += int(count)

    def in_order(counts):
        tests = sorted(counts, key=lambda test: (seconds[test] + 0.2) ** 2 / counts[test])
        return [(test, seconds[test]) for test in tests]

    return {number: in_order(counts) for number, counts in visits.items()}


def hunt(folder, number, surveys, patience):
    switch = {"OPGRAPH_MISTAKE": str(number)}
    ctest = ["ctest", "--test-dir", folder / "build", "-R", "^lit", "--stop-on-failure"]
    status, output = run([*ctest, "--timeout", "10"], folder, **switch)
    if status:
        return "caught by " + re.search(r"\d+ - (lit\S+)", output)[1]
    untried = 0
    for target, tests in surveys.items():
        chosen, seconds = [], 0
        for test, time in tests.get(number, []):
            if seconds + time <= patience:
                chosen.append(test)
                seconds += time
        untried += len(tests.get(number, [])) - len(chosen)
        if not chosen:
            continue
        command = [*PYTEST, "-x", "--target", target, *chosen]
        status, output = run(command, folder, 60 + 3 * seconds, **switch)
        if status is None:
            return "caught by a test that did not end"
        if status:
            return "caught by " + re.search(r"^(?:FAILED|ERROR) (\S+)", output, re.M)[1]
    return f"MISSED, with {untried} of the tests that reach it left untried"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda path: Path(path).resolve())
    parser.add_argument("numbers", nargs="*", type=int, help="by default, every mistake")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="of tests for each")
    arguments = parser.parse_args()

    folder = arguments.folder
    mistakes = json.loads((folder / "mistakes.json").read_text())
    numbers = arguments.numbers or range(len(mistakes))
    surveys = {target: survey(folder, target) for target in SUITES}
    missed = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = pool.map(lambda n: hunt(folder, n, surveys, arguments.seconds), numbers)
        for number, verdict in zip(numbers, verdicts):
            print(f"{number}: {mistakes[number]}: {verdict}", flush=True)
            missed += verdict.startswith("MISSED")
    print(f"{len(numbers) - missed} of {len(numbers)} were caught.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
