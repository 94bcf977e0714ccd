#!/bin/sh
# Sets up Python and Sluice if need be, and serves the example. Arguments go to `sluice serve`.
set -eu
cd "$(dirname "$0")"

# The copy is made last, so an install that was interrupted is resumed.
if ! cmp -s requirements.txt .venv/requirements.txt; then
  python3 -m venv .venv
  .venv/bin/python -m pip install -r requirements.txt
  cp requirements.txt .venv/requirements.txt
fi

(cd ../.. && node scripts/setup.mjs)
exec node ../../dist/sluice.js serve --config sluice.toml "$@"
