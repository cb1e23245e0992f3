"""Starting with no usable OpenCL, choosing a device, the cache of programs, and tuning."""

import sysconfig
from pathlib import Path

import pytest

from backends.opencl import drivers
from harness.command import chain_model, ulna, ulna_json


@pytest.fixture
def model(tmp_path):
    return chain_model(tmp_path)


LIBRARIES = ["libOpenCL.so.1", "libOpenCL.so", "libGLES_mali.so", "libmali.so"]


def with_libraries(folder, targets):
    """An environment in which the usual names lead to those files, and the others do not open."""
    for name in LIBRARIES:
        if name in targets:
            (folder / name).symlink_to(targets[name])
        else:
            (folder / name).touch()
    return drivers.pocl(LD_LIBRARY_PATH=str(folder))


def no_loader(folder):
    return with_libraries(folder, {}), [], "no OpenCL library can be opened"


def half_a_loader(folder):
    return with_libraries(folder, {"libmali.so": drivers.SPY}), [], "libmali.so has no cl"


def wrong_path(folder):
    return drivers.pocl(), ["--option", f"opencl.library={folder}/absent.so"], "absent.so"


def no_platform(folder):
    return drivers.pocl(OCL_ICD_VENDORS=str(folder)), [], "finds no driver"


def no_device(folder):
    return drivers.pocl(POCL_DEVICES="none"), [], "no OpenCL driver finds a device"


def no_gpu(folder):
    return drivers.pocl(), ["--option", "opencl.device=gpu"], "matches 'gpu'; found 0: "


@pytest.mark.parametrize(
    "lack", [no_loader, half_a_loader, wrong_path, no_platform, no_device, no_gpu]
)
def test_what_is_missing_is_said_once_and_the_next_backend_runs(model, tmp_path, lack):
    environment, flags, reason = lack(tmp_path)
    result = ulna("compare", model, "--backends", "opencl,cpu", *flags, env=environment)
    assert result.stderr.count(reason) == 1
    alone = ulna("run", model, "--backends", "opencl", *flags, env=environment, code=1)
    assert reason in alone.stderr


@pytest.mark.parametrize("name", [*LIBRARIES[1:], "libvendor.so"])
def test_a_driver_is_found_under_another_name(model, tmp_path, name):
    loader = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "libOpenCL.so.1")
    environment = with_libraries(tmp_path, {"libOpenCL.so.1": drivers.SPY, name: loader})
    flags = ["--backends", "opencl"]
    if name not in LIBRARIES:
        (tmp_path / name).symlink_to(loader)
        flags += ["--option", f"opencl.library={tmp_path / name}"]
    assert ulna("explain", model, *flags, env=environment).stderr == ""


def test_the_loader_is_only_opened_when_opencl_is_asked_for(model):
    environment = drivers.pocl(LD_DEBUG="files")
    assert "libOpenCL" not in ulna("compare", model, env=environment).stderr
    assert "libOpenCL" in ulna("inspect", model, "--backends", "opencl", env=environment).stderr


@pytest.mark.parametrize("wanted", ["auto", "cpu", "0", "BASIC"])
def test_a_device_is_chosen_by_type_number_or_name(wanted):
    flags = ("--only", "tile", "--claims", "--option", f"opencl.device={wanted}")
    environment = drivers.pocl(POCL_DEVICES="basic pthread")
    first = ulna_json("conform", "opencl", *flags, env=environment)["device"]
    flags = (*flags, "--option", "opencl.device=1")
    assert first.startswith("basic")
    assert ulna_json("conform", "opencl", *flags, env=environment)["device"] != first


class Starts:
    """Runs the model in new processes that share a cache, and counts their calls of the driver."""

    def __init__(self, model):
        self.model, self.cache = model, model.parent / "cache"

    def __call__(self, *words, **settings):
        counts = self.model.parent / "counts"
        environment = drivers.pocl(SPY_COUNTS=str(counts), **settings)
        flags = ("--backends", "opencl", "--option", f"opencl.cache={self.cache}", *words)
        ulna("bench", self.model, "--runs", 1, *flags, env=environment)
        return {name: int(count) for name, count in map(str.split, counts.read_text().splitlines())}


def test_a_second_start_compiles_nothing(model):
    start = Starts(model)
    compiled = start()["compiled"]
    assert compiled > 0
    assert start() == {"compiled": 0, "loaded": compiled, "timed": 0}

    files = sorted(start.cache.iterdir())
    for damage in (lambda data: data[:-1] + bytes([data[-1] ^ 1]), lambda data: data[:7]):
        for file in files:
            file.write_bytes(damage(file.read_bytes()))
        assert start() == {"compiled": compiled, "loaded": 0, "timed": 0}
    assert start()["compiled"] == 0
    assert sorted(start.cache.iterdir()) == files

    assert start(SPY_VERSION="another")["compiled"] == compiled
    assert start("--option", "opencl.fast_math=true")["compiled"] == compiled


def test_tuning_is_done_once(model):
    start = Starts(model)
    quick = start("--option", "opencl.tuning=quick")["timed"]
    assert 0 < quick < start("--option", "opencl.tuning=full")["timed"]
    for level in ("quick", "full"):
        again = start("--option", f"opencl.tuning={level}")
        assert (again["compiled"], again["timed"]) == (0, 0)
