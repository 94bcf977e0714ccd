import asyncio

import numpy as np
import pytest
from tritonclient import http
from tritonclient.http import aio
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

INTEGERS = [np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.uint64, np.int64]
FLOATS = [np.float16, np.float32, np.float64]
# The extremes of every data type, by the name of its input.
EXTREMES = {
    np_to_triton_dtype(array.dtype): array
    for array in [
        np.array([[True, False], [False, True]]),
        np.array([["é🌊".encode(), b""], [b'"\\', b"plain"]], dtype=object),
        *[np.array([[np.iinfo(kind).min, np.iinfo(kind).max], [0, 1]], dtype=kind) for kind in INTEGERS],
        *[np.array([[np.finfo(kind).max, np.finfo(kind).tiny], [-0.1, 3]], dtype=kind) for kind in FLOATS],
    ]
}
ROW = np.array([[1, 2]], dtype=np.float32)


class Awaiting:
    """The asyncio client, called as the synchronous one is."""

    def __init__(self, host):
        self.host = host

    def __getattr__(self, method):
        async def call(*args, **options):
            async with aio.InferenceServerClient(self.host) as client:
                return await getattr(client, method)(*args, **options)

        return lambda *args, **options: asyncio.run(call(*args, **options))


@pytest.fixture(params=[http.InferenceServerClient, Awaiting])
def client(request, service):
    return request.param(service.url.replace("http://", ""))


def auth(key="app-secret"):
    """A new dict for each call, because the client adds its own headers to the one that it is given."""
    return {"Authorization": f"Bearer {key}"}


def input_of(name, array, binary=True):
    tensor = http.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return tensor.set_data_from_numpy(array, binary_data=binary)


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [set(EXTREMES), set(), {"BYTES", "FP16", "INT64"}])
def test_every_data_type_comes_back_exactly(client, binary, compression):
    result = client.infer(
        "types",
        [input_of(name, array, name in binary) for name, array in EXTREMES.items()],
        outputs=[http.InferRequestedOutput(f"{name}_out", binary_data=name in binary) for name in EXTREMES],
        request_id="seven",
        headers=auth(),
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    assert len(EXTREMES) == 13
    assert result.get_response()["id"] == "seven"
    for name, sent in EXTREMES.items():
        got = result.as_numpy(f"{name}_out")
        # The client leaves the strings of a JSON reply as text.
        expected = np.vectorize(bytes.decode)(sent) if name == "BYTES" and name not in binary else sent
        assert (got.dtype, got.tolist()) == (sent.dtype, expected.tolist())


def test_infers_with_defaults_and_with_scheduling(client):
    for options in [{}, {"model_version": "1", "priority": 2, "timeout": 60_000_000}]:
        result = client.infer("next", [input_of("x", ROW)], headers=auth(), **options)
        assert result.as_numpy("y").tolist() == [[2, 3]]


def test_bytes_that_are_not_text_come_back_exactly_or_not_at_all(client):
    sent = np.array([b"\xff\x00\xfe", b"a\x00"], dtype=object)
    assert client.infer("blobs", [input_of("x", sent)], headers=auth()).as_numpy("y").tolist() == list(sent)
    as_json = [http.InferRequestedOutput("y", binary_data=False)]
    with pytest.raises(InferenceServerException, match="binary_data"):
        client.infer("blobs", [input_of("x", sent)], outputs=as_json, headers=auth())


def test_classifies(client):
    outputs = [http.InferRequestedOutput("y", class_count=1)]
    result = client.infer("next", [input_of("x", ROW)], outputs=outputs, headers=auth())
    assert result.as_numpy("y").tolist() == [[b"3.000000:1"]]


def test_embeds(client, service):
    result = client.infer("embed", [input_of("text", np.array(service.texts, dtype=object))], headers=auth())
    np.testing.assert_allclose(result.as_numpy("embedding"), service.vectors, atol=1e-5)


def test_reads_health_and_descriptions(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("next", headers=auth())
    assert not client.is_model_ready("absent", headers=auth())
    assert "binary_tensor_data" in client.get_server_metadata(headers=auth())["extensions"]
    inputs = client.get_model_metadata("next", headers=auth())["inputs"]
    assert inputs == [{"name": "x", "datatype": "FP32", "shape": [-1, -1]}]
    assert client.get_model_config("next", headers=auth())["input"][0]["dims"] == [-1]
    assert client.get_inference_statistics("next", headers=auth())["model_stats"][0]["name"] == "next"
    index = client.get_model_repository_index(headers=auth())
    assert {"name": "next", "version": "1", "state": "READY", "reason": ""} in index


@pytest.mark.parametrize(
    ("status", "reason", "model", "array", "key"),
    [
        ("404", "Did you mean", "nxt", ROW, "app-secret"),
        ("400", "expected float32", "next", ROW.astype(np.int32), "app-secret"),
        ("401", "API key", "next", ROW, "wrong"),
        ("429", "queue is full", "next", ROW, "full-secret"),
    ],
)
def test_raises(client, status, reason, model, array, key):
    with pytest.raises(InferenceServerException, match=reason) as raised:
        client.infer(model, [input_of("x", array)], headers=auth(key))
    assert raised.value.status() == status
