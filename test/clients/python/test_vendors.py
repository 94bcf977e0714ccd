"""Vendors' own clients, with only a base URL and a key set. vendors.long.test.ts runs these."""

import json
import urllib.request

import anthropic
import boto3
import openai
import pytest
from botocore.exceptions import ClientError
from google import genai

HI = [{"role": "user", "content": "Hi"}]
ARN = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-v1:0"


@pytest.fixture
def drain(service):
    """Joins a stream. The mocks hold back its end until its start has been read, so it cannot be buffered."""

    def join(texts):
        first = next(text for text in texts if text)
        urllib.request.urlopen(f"{service.gate}/open").close()
        return first + "".join(text or "" for text in texts)

    urllib.request.urlopen(f"{service.gate}/shut").close()
    return join


def aws(service, name, upstream, key="app", secret="app-secret"):
    return boto3.client(
        name,
        endpoint_url=f"{service.url}/relay/{upstream}",
        region_name="us-east-1",
        aws_access_key_id=key,
        aws_secret_access_key=secret,
        aws_session_token="the-callers-session",
    )


@pytest.mark.parametrize("vendor", ["openai", "azure"])
def test_openai(service, drain, vendor):
    url = f"{service.url}/relay/{vendor}"
    client = (
        openai.OpenAI(base_url=f"{url}/v1", api_key="app-secret")
        if vendor == "openai"
        else openai.AzureOpenAI(azure_endpoint=url, api_key="app-secret", api_version="2024-10-21")
    )
    create = client.chat.completions.create
    assert create(model="m", messages=HI).choices[0].message.content == "Hello there"
    chunks = create(model="m", messages=HI, stream=True)
    assert drain(chunk.choices[0].delta.content for chunk in chunks) == "Hello there"


def test_anthropic(service, drain):
    url = f"{service.url}/relay/anthropic"
    messages = anthropic.Anthropic(base_url=url, api_key="app-secret").messages
    assert messages.create(model="m", max_tokens=16000, messages=HI).content[0].text == "Hello there"
    with messages.stream(model="m", max_tokens=16000, messages=HI) as stream:
        assert drain(stream.text_stream) == "Hello there"
    assert messages.count_tokens(model="m", messages=HI).input_tokens == 1
    with pytest.raises(anthropic.AuthenticationError, match="not one of those configured"):
        anthropic.Anthropic(base_url=url, api_key="wrong").messages.count_tokens(model="m", messages=HI)


def test_google(service, drain):
    options = {"base_url": f"{service.url}/relay/gemini"}
    client = genai.Client(api_key="app-secret", http_options=options)
    assert client.models.generate_content(model="m", contents="Hi").text == "Hello there"
    chunks = client.models.generate_content_stream(model="m", contents="Hi")
    assert drain(chunk.text for chunk in chunks) == "Hello there"
    assert client.models.count_tokens(model="m", contents="Hi").total_tokens == 1
    stranger = genai.Client(api_key="wrong", http_options=options)
    with pytest.raises(genai.errors.ClientError, match="not one of those configured"):
        stranger.models.generate_content(model="m", contents="Hi")


def test_sagemaker(service, drain):
    client = aws(service, "sagemaker-runtime", "sagemaker")
    call = {"EndpointName": "churn", "Body": b"\x00\xff1,2", "ContentType": "text/csv"}
    assert client.invoke_endpoint(**call)["Body"].read() == call["Body"]
    events = client.invoke_endpoint_with_response_stream(**call)["Body"]
    assert drain(event["PayloadPart"]["Bytes"].decode() for event in events) == "Hello there"


@pytest.mark.parametrize("model", ["anthropic.claude-v2:1", ARN])
def test_bedrock_converse(service, drain, model):
    client = aws(service, "bedrock-runtime", "bedrock")
    call = {"modelId": model, "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    assert client.converse(**call)["output"]["message"]["content"] == [{"text": "Hello there"}]
    deltas = (event.get("contentBlockDelta") for event in client.converse_stream(**call)["stream"])
    assert drain(delta["delta"]["text"] for delta in deltas if delta) == "Hello there"


def test_bedrock_invoke(service, drain):
    client = aws(service, "bedrock-runtime", "bedrock")
    events = client.invoke_model_with_response_stream(modelId=ARN, body="{}")["body"]
    assert drain(json.loads(event["chunk"]["bytes"])["text"] for event in events) == "Hello there"


@pytest.mark.parametrize(
    ("key", "secret", "reason"),
    [("app", "wrong", "signature does not match"), ("AKIA", "app-secret", "name of a Sluice key")],
)
def test_a_wrong_signature_is_explained(service, key, secret, reason):
    client = aws(service, "sagemaker-runtime", "sagemaker", key, secret)
    with pytest.raises(ClientError, match=reason):
        client.invoke_endpoint(EndpointName="churn", Body=b"1")
