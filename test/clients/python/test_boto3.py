import json
from pathlib import Path

import boto3
import numpy as np
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

APP = ("app", "app-secret")


def client_of(service, credentials=APP):
    return boto3.client(
        "sagemaker-runtime",
        endpoint_url=service.url,
        region_name="us-east-1",
        aws_access_key_id=credentials[0],
        aws_secret_access_key=credentials[1],
        config=Config(retries={"total_max_attempts": 1}),
    )


def invoke(client, model, inputs, **options):
    body = json.dumps({"inputs": inputs})
    reply = client.invoke_endpoint(EndpointName=model, Body=body, **options)
    assert reply["ContentType"] == "application/json"
    return json.load(reply["Body"])


def test_invokes_each_task(service):
    client = client_of(service)
    vectors = invoke(client, "embed", service.texts, ContentType="application/json")
    np.testing.assert_allclose(vectors, service.vectors, atol=1e-5)
    assert invoke(client, "mood", "good") == [{"label": "yes", "score": pytest.approx(0.75)}]
    assert invoke(client, "shared", [[1, 2]], TargetModel="next.tar.gz") == {"y": [[2, 3]]}
    image = Path(service.image).read_bytes()
    reply = client.invoke_endpoint(EndpointName="colour", Body=image, ContentType="image/x-image")
    assert json.load(reply["Body"])[0]["label"] == "green"


def test_takes_a_key_from_custom_attributes(service):
    client = client_of(service, ("dummy", "dummy"))
    assert invoke(client, "next", [1], CustomAttributes="app-secret") == {"y": [2]}


def test_refuses_a_body_changed_after_signing(service):
    def change(request, **_):
        request.body = request.body.replace(b"1", b"2")

    client = client_of(service)
    client.meta.events.register("before-send", change)
    with pytest.raises(ClientError, match="signature does not match"):
        invoke(client, "next", [1])


@pytest.mark.parametrize(
    ("code", "reason", "model", "inputs", "credentials"),
    [
        ("ValidationError", "Did you mean", "nxt", [1], APP),
        ("ValidationError", "no model", "a b/é", [1], APP),
        ("ModelError", "input.x", "next", ["a"], APP),
        ("UnrecognizedClientException", "signature does not match", "next", [1], ("app", "wrong")),
        ("UnrecognizedClientException", "name of a Sluice key", "next", [1], ("dummy", "dummy")),
        ("ThrottlingException", "queue is full", "next", [1], ("full", "full-secret")),
    ],
)
def test_raises(service, code, reason, model, inputs, credentials):
    client = client_of(service, credentials)
    with pytest.raises(client.exceptions.from_code(code), match=reason) as raised:
        invoke(client, model, inputs)
    assert raised.value.response["Error"]["Code"] == code
