# mypy: disable-error-code="import-not-found"
"""The model and the settings that every peer shares, so that only the servers differ."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import orjson
from tokenizers import Padding, Tokenizer, Truncation

SETTINGS = orjson.loads(os.environ["PEER_SETTINGS"])
PORT: int = SETTINGS.get("port", 0)
WORKERS: int = SETTINGS.get("workers", 1)
BATCH: int = SETTINGS.get("batch", 1)
BATCH_WAIT_MS: int = SETTINGS.get("batchWaitMs", 0)
IS_TEXT = "tokenizer" in SETTINGS


class Model:
    """Texts to unit vectors if there is a tokenizer, and otherwise rows through the graph."""

    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(SETTINGS["graph"], options, ["CPUExecutionProvider"])
        self.input_name = self.session.get_inputs()[0].name
        if IS_TEXT:
            tokenizer = Tokenizer.from_file(SETTINGS["tokenizer"])
            tokenizer.truncation = Truncation(max_length=256)
            tokenizer.padding = Padding()
            self.tokenizer = tokenizer.compile()
        # Tells the harness that this worker is up, and which process holds a model.
        Path(SETTINGS["loaded"], str(os.getpid())).touch()

    def __call__(self, inputs: Any) -> Any:
        if not IS_TEXT:
            return self.session.run(None, {self.input_name: np.asarray(inputs, np.float32)})[0]
        encodings = self.tokenizer.encode_batch(inputs)
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = (mask[:, None, :].astype(np.float32) @ self.session.run(None, feeds)[0])[:, 0]
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def to_json(array: Any) -> bytes:
    encoded: bytes = orjson.dumps(array, option=orjson.OPT_SERIALIZE_NUMPY)
    return encoded
