# mypy: disable-error-code="import-not-found, misc, untyped-decorator"
from typing import Any

import orjson
import ray
from peer_model import BATCH, BATCH_WAIT_MS, PORT, WORKERS, Model, to_json
from ray import serve
from starlette.requests import Request
from starlette.responses import Response


@serve.deployment(
    num_replicas=WORKERS,
    max_ongoing_requests=max(32, 2 * BATCH),
    logging_config={"enable_access_log": False},
    # The harness pauses a server between its turns.
    health_check_timeout_s=3600,
)
class Deployment:
    def __init__(self) -> None:
        self.model = Model()

    @serve.batch(max_batch_size=BATCH, batch_wait_timeout_s=BATCH_WAIT_MS / 1000)
    async def batched(self, inputs: Any) -> Any:
        return list(self.model(inputs))

    async def __call__(self, request: Request) -> Response:
        one = orjson.loads(await request.body())["input"]
        output = await self.batched(one) if BATCH > 1 else self.model([one])[0]
        return Response(to_json(output), media_type="application/json")


if __name__ == "__main__":
    ray.init(
        address="local",
        num_cpus=WORKERS,
        include_dashboard=False,
        object_store_memory=200 * 2**20,
        _node_ip_address="127.0.0.1",
    )
    serve.start(http_options={"host": "127.0.0.1", "port": PORT})
    serve.run(Deployment.bind(), blocking=True)  # type: ignore[attr-defined]
