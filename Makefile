# Python 3.11 comes first: its wheels also install where glibc is older than 2.39.
PYTHON ?= $(shell for p in python3.11 python3 python3.13 python3.12; do $$p -c '' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
UV := uv==0.13.15
SERVERS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tfmill-tests/servers
PINS := --no-deps -r requirements.txt -r requirements-dev.txt

.PHONY: bench docs reference run test test-slow test-servers servers lint setup lock

run: setup
	$(BIN)/tfmill run $(ARGS)

test: setup
	$(BIN)/pytest -n 2 --dist loadfile

test-slow: setup
	$(BIN)/pytest -n 2 --dist loadgroup -m 'slow and not servers'

# In a network namespace, where the servers can reach nothing and nothing can reach them.
test-servers: setup servers
	PATH="$(SERVERS)/bin:$$PATH" unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' - \
		$(BIN)/pytest -n 2 --dist loadgroup -m servers $(ARGS)

servers:
	tests/install-servers "$(SERVERS)"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: setup
	$(BIN)/mkdocs build --strict

# Rewrites docs/reference-*.md from the commands, keys and docstrings in the source.
reference: setup
	$(BIN)/python docs/tools/reference.py

setup: .venv/installed

# uv is faster; pip is the fallback because it alone reads a pip.conf that names a mirror.
# Without compiled bytecode, importing TFX takes three times as long.
.venv/installed: requirements.txt requirements-dev.txt pyproject.toml
	$(PYTHON) tfmill/platform_check.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(UV)
	$(BIN)/uv pip install --quiet --no-config --python $(BIN)/python --compile-bytecode $(PINS) \
		|| $(BIN)/pip install --quiet $(PINS)
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable . 2>.venv/pip.log \
		|| { cat .venv/pip.log; exit 1; }
	touch $@

# Pins the stack again after a change to pyproject.toml.
EXPORT := $(BIN)/uv export --quiet --no-hashes --no-emit-project --no-header --no-annotate
lock:
	$(EXPORT) --no-dev --group bare --output-file requirements.txt
	$(EXPORT) --only-dev --output-file requirements-dev.txt
	echo 'tensorflow[and-cuda]==2.21.0' | $(BIN)/uv pip compile --quiet --no-config --no-header --no-annotate - \
		| grep ^nvidia > requirements-gpu.txt
	sed -i -E "s/ (;|and) sys_platform == 'linux'//" requirements.txt requirements-dev.txt
	rm uv.lock

# DATA is the folder cifar-10-batches-bin. See docs/benchmarks.md.
bench: setup
	$(BIN)/python -m benchmarks.speed $(or $(DATA),$(error give DATA=path/to/cifar-10-batches-bin)) $(ARGS)
