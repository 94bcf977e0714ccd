# mypy: disable-error-code="import-not-found, misc, untyped-decorator"
"""Plain with a batch of one. Otherwise it runs together the requests that came during the last run."""

from __future__ import annotations

import asyncio
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from peer_model import BATCH, Model, to_json

app = FastAPI()
model = Model()
waiting: list[tuple[Any, asyncio.Future[Any]]] = []


def run_batch() -> None:
    inputs, futures = zip(*waiting[:BATCH])
    del waiting[:BATCH]
    for future, output in zip(futures, model(list(inputs))):
        future.set_result(output)
    if waiting:
        asyncio.get_running_loop().call_soon(run_batch)


def batched(one: Any) -> asyncio.Future[Any]:
    loop = asyncio.get_running_loop()
    if not waiting:
        loop.call_soon(run_batch)
    waiting.append((one, loop.create_future()))
    return waiting[-1][1]


@app.post("/predict")
async def predict(request: Request) -> Response:
    one = orjson.loads(await request.body())["input"]
    output = await batched(one) if BATCH > 1 else model([one])[0]
    return Response(to_json(output), media_type="application/json")
