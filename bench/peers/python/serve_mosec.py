# mypy: disable-error-code="import-not-found, misc, untyped-decorator"
from typing import Any

import mosec
import orjson
from peer_model import BATCH, BATCH_WAIT_MS, WORKERS, Model, to_json


class Inference(mosec.Worker):
    def __init__(self) -> None:
        super().__init__()
        self.model = Model()

    def deserialize(self, data: bytes) -> Any:
        return orjson.loads(data)["input"]

    def forward(self, data: Any) -> Any:
        return list(self.model(data)) if BATCH > 1 else self.model([data])[0]

    def serialize(self, data: Any) -> bytes:
        return to_json(data)


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(
        Inference, num=WORKERS, max_batch_size=BATCH, max_wait_time=BATCH_WAIT_MS, route="/predict"
    )
    server.run()
