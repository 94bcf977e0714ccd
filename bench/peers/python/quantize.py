# mypy: disable-error-code="import-not-found"
"""Usage: quantize.py GRAPH OUTPUT. ONNX Runtime's stock int8 model, made with its default settings."""

import sys

from onnxruntime.quantization import quantize_dynamic

quantize_dynamic(sys.argv[1], sys.argv[2])
