BIN := .venv/bin
INSTALLED := .venv/installed
EMULATOR := .venv/slack-emulator

.PHONY: run demo test test-browser test-buzz test-postgres test-slack-emulator chaos bench compare train lint

run: $(INSTALLED)
	$(BIN)/silobuzz run

demo: $(INSTALLED)
	$(BIN)/silobuzz demo

test: $(INSTALLED)
	$(BIN)/pytest -q -n 4 --ignore tests/postgres --ignore tests/buzz_relay --ignore tests/browser \
		--ignore tests/slack_emulator

test-browser: $(INSTALLED)
	$(BIN)/pytest -q tests/browser $(ARGS)

test-buzz: $(INSTALLED)
	$(if $(BUZZ_TEST_RELAY_URL),,$(error Set BUZZ_TEST_RELAY_URL to the address of a running Buzz relay))
	$(BIN)/pytest -q -rs tests/buzz_relay $(ARGS)

test-postgres: $(INSTALLED)
	scripts/with-postgres $(BIN)/pytest -q tests/postgres

# Keep the version pinned: the package's `latest` tag is an unrelated program.
test-slack-emulator: $(INSTALLED)
	npm install --prefix $(EMULATOR) --no-save --no-package-lock --ignore-scripts --no-audit \
		--no-fund emulate@0.12.2
	SLACK_EMULATOR_COMMAND="$(CURDIR)/$(EMULATOR)/node_modules/.bin/emulate" \
		$(BIN)/pytest -q tests/slack_emulator $(ARGS)

chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos.campaign $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m scripts.bench $(ARGS)

compare: $(INSTALLED)
	$(BIN)/python -m scripts.compare $(ARGS)

train: $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[training]'
	$(BIN)/python -m scripts.training $(ARGS)
	$(BIN)/python -m scripts.topics fit
	$(BIN)/python -m scripts.commitments fit

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(INSTALLED): pyproject.toml .python-version
	@python=$$(scripts/find-python $(PYTHON)) && "$$python" -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev,postgres]'
	$(BIN)/python -m compileall -q silobuzz actors
	touch $@
