#!/bin/sh
# The whole suite; arguments go to pytest.
set -eu
python -m pytest -q "$@"
