PYTHON ?= python3

.PHONY: reproduce test lint speed leaderboard contest ablation recovery

reproduce: .venv/installed
	.venv/bin/switchmaze reproduce

test: .venv-dev/installed
	.venv-dev/bin/pytest -q -n 2 --dist loadfile

lint: .venv-dev/installed
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy

speed: .venv-peers/installed
	.venv-dev/bin/python scripts/speed/benchmark.py .venv-peers/bin/python

leaderboard: .venv-dev/installed
	.venv-dev/bin/python -m switchmaze_bench.commands.leaderboard results/leaderboard docs/leaderboard.md

contest: .venv-dev/installed
	.venv-dev/bin/python -m switchmaze_bench.commands.contest docs/contest.md

ablation: .venv-dev/installed
	.venv-dev/bin/python -m switchmaze_bench.commands.ablation

recovery: .venv-dev/installed
	.venv-dev/bin/python -m switchmaze_bench.commands.recovery

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -e .
	touch $@

.venv-dev/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv-dev
	.venv-dev/bin/pip install -q -c constraints.txt -e ".[dev]"
	touch $@

.venv-peers/installed: .venv-dev/installed
	.venv-dev/bin/pip install -q minigrid envpool
	.venv-dev/bin/pip install -q --no-deps ns-gym
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q jax gymnax
	touch $@
