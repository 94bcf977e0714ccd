"""A text encoder with the inputs and outputs of its ONNX graph, for Sluice's own text tasks to run."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from .network import load_network
from .runner import Runner, Setup, Specs

TOKENS = ["batch", "tokens"]
OUTPUTS: dict[str, Specs] = {
    "embedding": {"last_hidden_state": ("float32", [*TOKENS, "width"])},
    "token-classification": {"logits": ("float32", [*TOKENS, "labels"])},
    "question-answering": {"start_logits": ("float32", TOKENS), "end_logits": ("float32", TOKENS)},
}


class Encoder(Runner):
    def __init__(self, setup: Setup) -> None:
        is_embedding = setup.task == "embedding"
        self.network = load_network(setup, unused=("pooler",) if is_embedding else ())
        config = self.network.config
        if is_embedding and config.is_encoder_decoder:
            self.network = self.network.get_encoder()
        takes_types = "token_type_ids" in inspect.signature(self.network.forward).parameters
        has_types = takes_types and getattr(config, "type_vocab_size", 0) > 1
        names = ["input_ids", "attention_mask", *["token_type_ids"] * has_types]
        self.inputs = dict.fromkeys(names, ("int64", TOKENS))
        self.outputs = OUTPUTS.get(setup.task) or {"logits": ("float32", ["batch", config.num_labels])}

    def run(self, feeds: dict[str, Any]) -> dict[str, Any]:
        device = self.network.device
        result = self.network(**{name: torch.from_numpy(ids).to(device) for name, ids in feeds.items()})
        return {name: result[name].float().cpu().numpy() for name in self.outputs}
