# mypy: disable-error-code="import-not-found"
from typing import Any

import triton_python_backend_utils as triton
from peer_model import IS_TEXT, Model


class TritonPythonModel:
    def initialize(self, args: Any) -> None:
        self.model = Model()

    def execute(self, requests: Any) -> Any:
        rows = [triton.get_input_tensor_by_name(request, "input").as_numpy()[0] for request in requests]
        outputs = self.model([row[0].decode() for row in rows] if IS_TEXT else rows)
        return [triton.InferenceResponse([triton.Tensor("output", output[None])]) for output in outputs]
