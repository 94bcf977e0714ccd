#!/bin/sh
# Exports DETR to ONNX and sets up Sluice if need be, and serves the example. Arguments go to `sluice serve`.
# PYTHON may name an interpreter that already has the packages below.
set -eu
cd "$(dirname "$0")"
model=../../.cache/detr-resnet-50

if [ ! -d "$model" ]; then
  if [ -z "${PYTHON:-}" ]; then
    PYTHON=.venv/bin/python
    python3 -m venv .venv
    "$PYTHON" -m pip install 'torch==2.13.*' torchvision 'transformers==5.27.*' onnx timm pillow
  fi
  # The folder gets its name last, so an export that was interrupted is made again.
  "$PYTHON" export.py facebook/detr-resnet-50 "$model.partial"
  mv "$model.partial" "$model"
fi

(cd ../.. && node scripts/setup.mjs)
exec node ../../dist/sluice.js serve --config sluice.toml "$@"
