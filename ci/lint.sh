#!/bin/sh
# Style, formatting, types and import layers.
set -eux
ruff check .
ruff format --check .
mypy
lint-imports
