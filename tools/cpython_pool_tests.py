"""Run CPython's own tests of pools and executors with and without `shmtrace run`, and compare them test by test.

    python tools/cpython_pool_tests.py                 # all of them: a long run
    python tools/cpython_pool_tests.py --match Pool --suite test_multiprocessing_fork

It needs an interpreter that has its `test` package, as a build from source does, and Debian's with
libpython3.X-testsuite. The exit status is 1 if any test's outcome differs, or if the traced run recorded no task.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from pathlib import Path

SUITES = [
    "test_concurrent_futures",
    "test_multiprocessing_fork",
    "test_multiprocessing_forkserver",
    "test_multiprocessing_spawn",
]
# Of multiprocessing's many tests, those about pools and about starting and ending processes.
MATCHES = ["test_concurrent_futures", "Pool", "TestProcess.", "SubclassingProcess", "TestInitializers", "StartMethod"]


def cases(suite):
    for each in suite:
        yield from cases(each) if isinstance(each, unittest.TestSuite) else [each]


def run_here(suite, matches, out):
    """Write the outcome of each test. The tests are loaded and run by unittest, in this process."""
    loaded = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(f"test.{suite}"))
    chosen = [case for case in cases(loaded) if any(match in case.id() for match in matches)]
    outcomes = {case.id(): "ok" for case in chosen}
    result = unittest.TextTestRunner(stream=sys.stdout).run(unittest.TestSuite(chosen))
    for outcome, found in (("skipped", result.skipped), ("failed", result.failures), ("error", result.errors)):
        outcomes |= {getattr(case, "test_case", case).id(): outcome for case, _ in found}
    Path(out).write_text(json.dumps(outcomes))


def run_in_child(prefix, suite, matches, out):
    command = [*prefix, sys.executable, __file__, "--suite", suite, "--child", out, *(f"--match={m}" for m in matches)]
    child = subprocess.run(command, cwd=out.parent, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if not out.exists():
        sys.exit(f"{child.stdout}\n{suite} did not run to its end")
    return json.loads(out.read_text()), child.stdout


def compare(suite, matches, folder):
    import shmtrace

    trace = folder / "run.npz"
    plain, _ = run_in_child([], suite, matches, folder / "plain.json")
    under = [sys.executable, "-m", "shmtrace", "run", "--out", trace, "--"]
    traced, output = run_in_child(under, suite, matches, folder / "traced.json")
    differing = sorted(name for name in plain | traced if plain.get(name) != traced.get(name))
    tasks = len(shmtrace.load(trace).tasks())
    if differing:
        print(output)
    counts = ", ".join(f"{count} {outcome}" for outcome, count in Counter(plain.values()).most_common())
    print(f"{suite}: {counts} untraced; {len(differing)} differ under shmtrace, which recorded {tasks:,} tasks")
    for name in differing:
        print(f"  {name}: {plain.get(name)} untraced, {traced.get(name)} traced")
    return not differing and tasks > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--suite", action="append", help="a module of the test package; may be repeated")
    parser.add_argument("--match", action="append", help="only tests whose full name holds this; may be repeated")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    suites, matches = options.suite or SUITES, options.match or MATCHES
    if options.child:
        return run_here(suites[0], matches, options.child)
    for package in ("test", *(f"test.{suite.partition('.')[0]}" for suite in suites)):
        if not importlib.util.find_spec(package):
            sys.exit(f"{sys.executable} has no module {package}; use an interpreter that came with CPython's tests")
    same = []
    for suite in suites:
        with tempfile.TemporaryDirectory() as folder:
            same.append(compare(suite, matches, Path(folder)))
    return 0 if all(same) else 1


if __name__ == "__main__":
    sys.exit(main())
