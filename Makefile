# Every target sets up what it needs, in .venv and pqtestbed's cache.

EXPERIMENT ?= experiments/default.yaml
PYTHON ?= $(shell for name in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)

BIN := .venv/bin
PYTEST := $(BIN)/pytest
LOCK := .ci/requirements.lock
PIP_INSTALL := $(BIN)/pip install --quiet --constraint $(LOCK)
export EXPERIMENT

# Under sudo, leave nothing in the clone that its owner can't remove.
ifdef SUDO_UID
export PYTHONDONTWRITEBYTECODE := 1
export HYPOTHESIS_STORAGE_DIRECTORY := $(CURDIR)/.venv/hypothesis
PYTEST += -p no:cacheprovider
HAND_BACK := chown -hR $(SUDO_UID):$(SUDO_GID) .venv
else
HAND_BACK := true
endif

.PHONY: sweep test test-all smoke-vm bench lint lock generated test-tools
.DELETE_ON_ERROR:

sweep: .venv/installed
	@$(BIN)/pqtestbed run "$$EXPERIMENT"

# Two at a time, and then those that need the machine to themselves. Status 5 means that none was chosen.
run_tests = $(PYTEST) -m '$(1) not (quiet or vm)' -n 2 --dist loadfile --no-loadscope-reorder $(ARGS); \
	first=$$?; \
	$(PYTEST) -m '$(1) (quiet or vm)' $(ARGS); second=$$?; \
	$(HAND_BACK); case $$first$$second in 00|05|50) ;; *) exit 1;; esac

test: test-tools
	@$(call run_tests,not exhaustive and not vm and)

test-all: test-tools
	@$(call run_tests,)

smoke-vm: test-tools
	$(PYTEST) -m 'vm and not exhaustive' -n 2 --dist loadfile tests/vm

# All of them, or BENCH=sweep for tests/bench/bench_sweep.py alone.
bench: test-tools
	@status=0; for script in tests/bench/bench_$(or $(BENCH),*).py; do \
		echo "== $$script"; PYTHONPATH=tests $(BIN)/python $$script || status=1; done; exit $$status

lint: .venv/installed-dev
	$(BIN)/ruff check --no-cache .
	$(BIN)/ruff format --no-cache --check .
	$(BIN)/mypy --cache-dir .venv/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python .ci/lint_c.py
	@$(HAND_BACK)

# After a change to the dependencies. ARGS=--upgrade takes the newest of each.
lock: .venv/installed-dev
	$(BIN)/uv pip compile --quiet --no-cache --native-tls --universal --python-version 3.11 --all-extras \
		--no-header --no-annotate --output-file $(LOCK) $(ARGS) pyproject.toml

# After a change to a key or a rule.
generated: .venv/installed
	$(BIN)/pqtestbed new --schema >experiments/schema.json
	$(BIN)/python docs/combinations.py >docs/reference/combinations.md

test-tools: .venv/installed-dev
	@sh tests/packages.sh

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or later is missing; install it with:" \
		"sudo apt-get install python3 python3-venv, or name it with PYTHON=" >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { echo "Python's venv module is missing;" \
		"install it with: sudo apt-get install python3-venv" >&2; exit 1; }
	$(PYTHON) -m venv .venv

# Without isolation, so that the build's own tools come from the lock too.
install = $(PIP_INSTALL) hatchling editables && $(PIP_INSTALL) --no-build-isolation --editable $(1) && \
	touch $@ .venv/installed; status=$$?; $(HAND_BACK); exit $$status

.venv/installed: pyproject.toml $(LOCK) | $(BIN)/pip
	@echo 'installing pqtestbed into .venv'
	@$(call install,.)

.venv/installed-dev: pyproject.toml $(LOCK) | $(BIN)/pip
	@echo 'installing pqtestbed and its test tools into .venv'
	@$(call install,'.[dev]')
