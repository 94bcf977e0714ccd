# mypy: disable-error-code="import-not-found, misc, untyped-decorator"
from typing import Any

import litserve
from fastapi import Response
from peer_model import BATCH, BATCH_WAIT_MS, PORT, WORKERS, Model, to_json


class Api(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self.model = Model()

    def decode_request(self, request: dict) -> Any:  # type: ignore[type-arg]
        return request["input"]

    def predict(self, inputs: Any) -> Any:
        return self.model(inputs) if BATCH > 1 else self.model([inputs])[0]

    def encode_response(self, output: Any) -> Any:
        return Response(to_json(output), media_type="application/json")


if __name__ == "__main__":
    api = Api(max_batch_size=BATCH, batch_timeout=BATCH_WAIT_MS / 1000 if BATCH > 1 else 0)
    server = litserve.LitServer(
        api, accelerator="cpu", workers_per_device=WORKERS, fast_queue=True, restart_workers=True
    )
    server.run(host="127.0.0.1", port=PORT, log_level="warning", generate_client_file=False)
