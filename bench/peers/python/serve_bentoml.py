# mypy: disable-error-code="import-not-found, misc, untyped-decorator"
from typing import Any, List

import bentoml
import numpy as np
from peer_model import BATCH, IS_TEXT, WORKERS, Model

Inputs: Any = List[str] if IS_TEXT else List[List[float]]
batching = {"batchable": True, "max_batch_size": BATCH} if BATCH > 1 else {}


@bentoml.service(workers=WORKERS, metrics={"enabled": False}, logging={"access": {"enabled": False}})
class Service:
    def __init__(self) -> None:
        self.model = Model()

    @bentoml.api(**batching)
    def predict(self, inputs: Inputs) -> np.ndarray:
        return self.model(inputs)
