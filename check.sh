#!/bin/sh
# Installs the project and its test tools into .venv, then lints, type-checks and tests it.
# Arguments go to pytest.
set -eu
cd "$(dirname "$0")"
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
PATH="$PWD/.venv/bin:$PATH"
python -m pip install --quiet --editable ".[test]"
ruff check .
ruff format --check .
mypy
lint-imports
# Tests of one file share compiled kernels, so they stay in one process.
python -m pytest -q --numprocesses 2 --dist loadfile "$@"
