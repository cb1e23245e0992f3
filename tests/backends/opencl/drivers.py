"""Environments in which a program finds one OpenCL driver, behind the spy of spy.h."""

import os
from pathlib import Path

import pytest

from harness.build import BUILD

SPY = BUILD / "tests/opencl_spy.so"
AS_GPU = {"SPY_GPU_UNITS": "8"}


def environment(driver, package, settings):
    if not SPY.exists():
        pytest.skip("this build has no OpenCL tests")
    if not Path(driver).exists():
        pytest.skip(f"install {package} to run it")
    return {**os.environ, "OCL_ICD_VENDORS": driver, "OPENCL_LAYERS": str(SPY), **settings}


def pocl(**settings):
    """It compiles in half the time without optimising, and once for groups of all sizes."""
    quick = {
        "POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable",
        "POCL_WORK_GROUP_SPECIALIZATION": "0",
        "POCL_CACHE_DIR": str(BUILD / "tests/pocl"),
    }
    return environment("/etc/OpenCL/vendors/pocl.icd", "pocl-opencl-icd", quick | settings)


def oclgrind(log, uninitialized=False):
    """Oclgrind 21.10 cannot run inlined code, nor check optimised code for unset values."""
    checks = {
        "OCLGRIND_LOG": str(log),
        "OCLGRIND_CHECK_API": "1",
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_NUM_THREADS": "1",
        "OCLGRIND_BUILD_OPTIONS": "-Drestrict= -fno-inline",
    }
    if uninitialized:
        checks |= {"OCLGRIND_UNINITIALIZED": "1", "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable"}
    return environment("/usr/lib/oclgrind/liboclgrind-rt-icd.so", "oclgrind", checks | AS_GPU)
