"""Writes zipmap.onnx: a default export of a classifier that says whether x > 1.5. Needs skl2onnx."""

from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

rows = np.array([[0], [1], [2], [3]], np.float32)
graph = to_onnx(LogisticRegression().fit(rows, [0, 0, 1, 1]), rows, target_opset=17)
Path(__file__).with_name("zipmap.onnx").write_bytes(graph.SerializeToString())
