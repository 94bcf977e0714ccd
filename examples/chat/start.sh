#!/bin/sh
# Makes chat.gguf if there is none, and serves it. Arguments go to `sluice serve`.
set -eu
cd "$(dirname "$0")"

if [ ! -e chat.gguf ]; then
  python3 -m venv .venv
  .venv/bin/python -m pip install --quiet 'gguf==0.19.0' safetensors huggingface_hub
  .venv/bin/python convert.py chat.gguf.part
  mv chat.gguf.part chat.gguf
fi

(cd ../.. && node scripts/setup.mjs)
exec node ../../dist/sluice.js serve --config sluice.toml "$@"
