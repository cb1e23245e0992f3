# A short front for CMake. Each target first installs the Debian or Ubuntu packages that it lacks.
#
#   make        build/ulna and the libraries
#   make demo   classifies a picture with a small model
#   make test   the C and Python tests; ULNA_TEST_DATA adds those on published models
#   make test-exported   large ONNX models, exported or downloaded once into EXPORTED_MODELS
#   make lint   formatting, static analysis, and the rules for includes and public headers
#   make bench  Ulna beside its peers; BENCH_FLAGS is passed to bench/measure.py
#   make test-nnapi-pytorch   PyTorch as a client of the NNAPI library
#   make test-packages   wheels, and static musl and 32-bit Arm builds; each compiles all anew
#
# Python tools go in ./.venv, unless PYTHON_ENV names an environment that has them already.
# BENCH_ENV does the same for the peers. CMAKE_FLAGS is passed to CMake.

PYTHON_ENV ?= .venv
PYTHON := $(PYTHON_ENV)/bin/python
PYTHON_READY := $(if $(filter .venv,$(PYTHON_ENV)),.venv/ready)
BENCH_ENV ?= build/bench/venv
BENCH_PYTHON := PYTHONPATH=build/python $(BENCH_ENV)/bin/python
BENCH_READY := $(if $(filter build/bench/venv,$(BENCH_ENV)),build/bench/venv/ready)

INSTALL := scripts/install-packages
BUILD_PACKAGES := gcc libc6-dev cmake ninja-build pkg-config libjansson-dev libexif-dev libstb-dev
TEST_PACKAGES := libcmocka-dev graphviz dpkg-dev file python3-dev
LINT_PACKAGES := git g++ clang-format clang-tidy
# Kernels for AArch64 are linted as the cross compiler sees them.
ifneq ($(shell uname -m),aarch64)
LINT_PACKAGES += gcc-aarch64-linux-gnu libc6-dev-arm64-cross
endif

.PHONY: all demo test test-exported test-packages test-nnapi-pytorch bench test-tools configure-tests lint clean
.NOTPARALLEL:

all:
	@$(INSTALL) $(BUILD_PACKAGES)
	cmake --preset default --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build

demo: all
	build/ulna run examples/digits/digits.onnx -i examples/digits/three.png \
	    --labels examples/digits/labels.txt

test-tools: $(PYTHON_READY)
	@$(INSTALL) $(BUILD_PACKAGES) $(TEST_PACKAGES)

configure-tests: test-tools
	cmake --preset tests --log-level=WARNING $(CMAKE_FLAGS)

test: configure-tests
	cmake --build build
	ctest --preset tests -j $$(nproc)
	$(PYTHON) -m pytest -q

test-packages: test-tools
	@$(INSTALL) git musl-tools qemu-user gcc-arm-linux-gnueabihf libc6-dev-armhf-cross \
	    libcmocka-dev:armhf
	$(PYTHON) -m pytest -q -m rebuilds tests/packaging
	cmake --preset arm32 --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build --preset arm32
	ctest --preset arm32 -j $$(nproc)

# PyPI's build of PyTorch leaves out its NNAPI loader.
test-nnapi-pytorch: all
	@$(INSTALL) python3-torch
	LD_LIBRARY_PATH=build /usr/bin/python3 tests/nnapi/pytorch_client.py

# opt_in_out turns off OpenVINO's telemetry.
bench: configure-tests $(BENCH_READY)
	cmake --build build
	$(BENCH_ENV)/bin/opt_in_out --opt_out
	$(BENCH_PYTHON) bench/models.py build/bench/models
	$(BENCH_PYTHON) bench/measure.py $(BENCH_FLAGS)
	$(if $(BENCH_FLAGS),,$(BENCH_PYTHON) bench/report.py build/bench/results.json)
	$(BENCH_PYTHON) bench/python_overhead.py
	build/bench/scaling

EXPORTED_MODELS ?= build/exported
test-exported: configure-tests
	cmake --build build
	$(if $(PYTHON_READY),$(PYTHON) -m pip install --quiet --requirement tests/exported/requirements.txt)
	PYTHONPATH=bench $(PYTHON) tests/exported/export.py $(EXPORTED_MODELS)
	ULNA_EXPORTED_MODELS=$(EXPORTED_MODELS) $(PYTHON) -m pytest -q tests/exported

lint: configure-tests
	@$(INSTALL) $(LINT_PACKAGES)
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy .
	$(PYTHON) scripts/check_includes.py
	cmake --preset aarch64 --log-level=WARNING -B build/lint-aarch64 -DULNA_TESTS=OFF
	$(PYTHON) scripts/lint_c.py --build build --build build/lint-aarch64

clean:
	rm -rf build

.venv/ready: requirements-dev.txt
build/bench/venv/ready: bench/requirements.txt
.venv/ready build/bench/venv/ready:
	@$(INSTALL) python3-venv
	@echo "Installing the Python packages of $^ into $(@D)"
	python3 -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $^
	touch $@
