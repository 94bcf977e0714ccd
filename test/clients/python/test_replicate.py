import asyncio
import time
from pathlib import Path

import httpx
import pytest
import replicate
from replicate.exceptions import ModelError, ReplicateError
from replicate.webhook import InvalidSignatureError, WebhookSigningSecret

INPUT = {"x": [1, 2]}
OUTPUT = {"y": [2, 3]}


@pytest.fixture
def client(service):
    return replicate.Client(api_token="app-secret", base_url=service.url)


def test_runs_by_name_by_version_and_as_a_deployment(client):
    model = client.models.get("acme/next")
    assert client.run("acme/next", input=INPUT) == OUTPUT
    assert client.run(f"acme/next:{model.latest_version.id}", input=INPUT) == OUTPUT
    assert asyncio.run(client.async_run("acme/next", input=INPUT)) == OUTPUT
    assert client.deployments.predictions.create("acme/next", input=INPUT, wait=True).output == OUTPUT
    assert [version.id for version in model.versions.list()] == [model.latest_version.id]
    assert "next" in [each.name for each in client.models.list()]


def test_runs_by_polling(client):
    assert client.run("acme/echo", input={"seconds": 1}, wait=False) == {"got": {"seconds": 1}}


def test_creates_cancels_gets_and_lists(service):
    client = replicate.Client(api_token="hourly-secret", base_url=service.url)
    client.predictions.create(model="acme/next", input=INPUT)
    prediction = client.predictions.create(model="acme/next", input=INPUT)
    prediction.cancel()
    assert client.predictions.get(prediction.id).status == "canceled"
    assert client.predictions.list()[0].id == prediction.id


@pytest.mark.parametrize("strategy", ["url", "base64"])
def test_sends_a_file(client, service, strategy):
    labels = client.run("acme/colour", input={"image": Path(service.image)}, file_encoding_strategy=strategy)
    assert labels[0]["label"] == "green"


def test_manages_files(client, service):
    created = client.files.create(service.image, metadata={"note": "é"})
    file = client.files.get(created.id)
    assert (file.name, file.content_type, file.metadata) == ("green.png", "image/png", {"note": "é"})
    assert client.files.list()[0].id == file.id
    assert client.files.delete(file.id)


def delivery_of(prediction, receiver):
    for _ in range(600):
        for delivery in httpx.get(receiver).json():
            if prediction.id in delivery["body"]:
                return delivery
        time.sleep(0.1)
    raise TimeoutError("No webhook came.")


def test_verifies_a_webhook(client, service):
    prediction = client.predictions.create(model="acme/next", input=INPUT, webhook=service.receiver)
    delivery = delivery_of(prediction, service.receiver)
    checks = {"headers": delivery["headers"], "secret": WebhookSigningSecret(key=service.signing_secret)}
    client.webhooks.validate(body=delivery["body"], tolerance=300, **checks)
    with pytest.raises(InvalidSignatureError):
        client.webhooks.validate(body=delivery["body"] + " ", **checks)


@pytest.mark.parametrize(
    ("status", "reason", "model", "given", "key"),
    [
        (404, "Did you mean", "acme/nxt", INPUT, "app-secret"),
        (422, "input.x", "acme/next", {"x": "a"}, "app-secret"),
        (401, "API key", "acme/next", INPUT, "wrong"),
        (429, "queue is full", "acme/next", INPUT, "full-secret"),
    ],
)
def test_raises(service, status, reason, model, given, key):
    with pytest.raises(ReplicateError, match=reason) as raised:
        replicate.Client(api_token=key, base_url=service.url).run(model, input=given)
    assert raised.value.status == status


def test_raises_when_the_prediction_itself_fails(client):
    with pytest.raises(ModelError, match="TypeError"):
        client.run("acme/echo", input={"seconds": "x"})
