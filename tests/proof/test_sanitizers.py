import platform
import shutil
import sys

import pytest

from tests.needs import need_program
from tests.proof import SEEDS, builds


def build_for_races(target, native=builds.NATIVE):
    builds.runtime("libtsan.so")
    builds.build_ring_test(target, "-O1", "-fsanitize=thread", native=native)
    # Older runtimes cannot cope with where newer kernels put things at random.
    return [need_program("setarch"), platform.machine(), "--addr-no-randomize", target]


@pytest.fixture(scope="session")
def ring_test(tmp_path_factory):
    return build_for_races(tmp_path_factory.mktemp("races") / "ring_test")


@pytest.mark.parametrize("mode", ["dropping", "lossless"])
def test_rings_and_the_name_table_have_no_data_race(lab, ring_test, mode):
    out, err = lab.spawn(*ring_test, mode).finish()
    assert "the rest kept whole" in out
    assert not err


def test_the_race_detector_notices_when_stores_are_no_longer_releases(lab):
    native = shutil.copytree(builds.NATIVE, lab.directory / "native")
    layout = native / "layout.h"
    layout.write_text(layout.read_text().replace("memory_order_release", "memory_order_relaxed"))
    result = lab.call(*build_for_races(lab.directory / "ring_test", native), env={"TSAN_OPTIONS": "halt_on_error=1"})
    assert "ThreadSanitizer: data race" in result.stderr


def test_the_binding_has_no_memory_error_or_undefined_behaviour(lab, sanitized):
    lab.spawn(sys.executable, "-m", "tests.proof.exercise", env=sanitized).finish()
    assert len(lab.trace()) > 1000


def test_damaged_input_causes_no_memory_error_or_undefined_behaviour(lab, sanitized):
    files = [builds.HERE / name for name in ("test_pairing.py", "test_damage.py")]
    words = ["-qxs", "-p", "no:cacheprovider", "--import-mode=append", f"--basetemp={lab.directory}/tmp"]
    words += ["-k", "pack or any_order or no_writer or anywhere_in_the_buffer"]
    env = sanitized | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "SHMTRACE_TEST_SEEDS": str(SEEDS // 4 + 1)}
    result = lab.call(sys.executable, "-m", "pytest", *words, *files, env=env)
    assert result.returncode == 0, result.stdout + result.stderr
