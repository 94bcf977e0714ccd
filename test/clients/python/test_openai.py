import numpy as np
import openai
import pytest


def client_of(service, key="app-secret"):
    return openai.OpenAI(base_url=f"{service.url}/v1", api_key=key, max_retries=0)


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}])
def test_embeds(service, options):
    reply = client_of(service).embeddings.create(model="embed", input=service.texts, **options)
    np.testing.assert_allclose([item.embedding for item in reply.data], service.vectors, atol=1e-5)


def test_shortens_vectors_and_counts_tokens(service):
    reply = client_of(service).embeddings.create(model="embed", input=service.texts[1], dimensions=8)
    start = np.array(service.vectors[1][:8])
    np.testing.assert_allclose(reply.data[0].embedding, start / np.linalg.norm(start), atol=1e-4)
    # [CLS] heron ##s eat fish . [SEP]
    assert reply.usage.prompt_tokens == 7


def test_lists_and_retrieves_models(service):
    models = client_of(service).models
    assert "embed" in [model.id for model in models.list()]
    assert models.retrieve("embed").owned_by == "sluice"


@pytest.mark.parametrize(
    ("error", "reason", "model", "text", "key"),
    [
        (openai.NotFoundError, "Did you mean", "embd", "a", "app-secret"),
        (openai.BadRequestError, "some text", "embed", "", "app-secret"),
        (openai.AuthenticationError, "API key", "embed", "a", "wrong"),
        (openai.RateLimitError, "queue is full", "embed", "a", "full-secret"),
    ],
)
def test_raises(service, error, reason, model, text, key):
    with pytest.raises(error, match=reason):
        client_of(service, key).embeddings.create(model=model, input=text)
