# mypy: disable-error-code="import-not-found"
"""Usage: quantize.py GRAPH OUTPUT. ONNX Runtime's stock int8 model."""

import sys

from onnxruntime.quantization import quantize_dynamic

# A scale for each channel is as quick as the default of one for each matrix, and much closer to fp32.
quantize_dynamic(sys.argv[1], sys.argv[2], per_channel=True)
