"""English to German with T5: {"text": "Good morning."} gives {"translation": "Guten Morgen."}."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

PROMPT = "translate English to German: "
#: The length that T5 was trained on.
TOKENS_MAX = 512

# Sluice batches once it has seen these give the same answers together as alone.
EXAMPLES = [
    {"text": "The house is wonderful."},
    {"text": "Good morning."},
    {"text": "I would like to book a table for two people this evening."},
]


class Translator(NamedTuple):
    tokenizer: Any
    network: Any


def load(options: dict[str, str]) -> Translator:
    network = AutoModelForSeq2SeqLM.from_pretrained(options["model"])
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return Translator(AutoTokenizer.from_pretrained(options["model"]), network.to(device))


def text_of(item: object) -> str:
    """An input is {"text": ...}, or the text itself when the body was plain text."""
    text = item.get("text") if isinstance(item, dict) else item
    if not isinstance(text, str) or not text.strip():
        raise ValueError('expected {"text": "some English"}')
    return text


def predict(translator: Translator, inputs: list[object]) -> list[dict[str, str]]:
    tokenizer, network = translator
    # Raising fails only the input at fault: Sluice splits the batch to find it.
    batch = tokenizer([PROMPT + text_of(item) for item in inputs], padding=True, return_tensors="pt")
    length = batch["input_ids"].shape[1]
    if length > TOKENS_MAX:
        raise ValueError(f"the text has {length} tokens, and the limit is {TOKENS_MAX}; send it in parts")
    # German runs longer than English, so the answer gets more room than the question.
    tokens = network.generate(**batch.to(network.device), max_new_tokens=2 * TOKENS_MAX, do_sample=False)
    return [{"translation": text} for text in tokenizer.batch_decode(tokens, skip_special_tokens=True)]
