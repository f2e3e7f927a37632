# A thin front for CMake; docs/building.md describes the targets.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

# SETUP=no installs no packages.
SETUP ?= yes
setup = $(if $(filter no,$(SETUP)),@:,@scripts/setup.sh)

export CMAKE_GENERATOR ?= $(if $(shell command -v ninja),Ninja,Unix Makefiles)
configure = cmake -S . -B $(BUILD) $(CMAKE_FLAGS)
compile = MAKEFLAGS=--no-print-directory cmake --build $(BUILD) --parallel $(JOBS)

.NOTPARALLEL:
.PHONY: all demo test test-torch bench install lint format abi clean

all:
	$(configure)
	$(compile)

demo:
	$(setup) demo
	$(configure)
	$(compile) --target tutti_command train
	$(BUILD)/bin/tutti run -n 2 $(BUILD)/bin/train

test:
	$(setup) test
	$(configure) -DTUTTI_TESTS=ON
	$(compile)
	cd $(BUILD) && ctest --parallel $(JOBS) --output-on-failure --no-tests=error

test-torch:
	$(setup) test
	$(configure)
	$(compile)
	tests/python/torch/run.sh $(BUILD)

bench:
	$(setup) bench
	$(configure) -DTUTTI_BENCH=ON
	$(compile)
	bench/run.sh $(BUILD)

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)"

lint:
	$(setup) lint
	$(configure) -DTUTTI_TESTS=ON -DTUTTI_BENCH=ON
	JOBS=$(JOBS) scripts/lint.sh $(BUILD)

format:
	$(setup) format
	scripts/lint.sh --format $(BUILD)

abi:
	$(setup) abi
	$(configure)
	$(compile) --target tutti
	scripts/abi.sh record $(BUILD)/lib/libtutti.so include .ci/libtutti.abi

clean:
	cmake --build $(BUILD) --target clean
