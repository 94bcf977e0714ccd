"""Continues a text or a conversation, a token at a time."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, Iterator

import torch

from .runner import Row, Setup
from .text import CHARS_PER_TOKEN, Writer

#: Enough of a prompt for a tokenizer to know whether the next token starts with a space.
CONTEXT_TOKENS = 5


class Tokens:
    """Hears each token from `generate`, which has a thread of its own since it cannot yield."""

    def __init__(self) -> None:
        self.queue: SimpleQueue[int | None] = SimpleQueue()
        self.is_stopped = False

    def __call__(self, ids: Any, _scores: Any, **_: Any) -> Any:
        return torch.full((1,), self.is_stopped, device=ids.device)

    def put(self, ids: Any) -> None:
        # The prompt comes first, as a matrix.
        if ids.ndim == 1:
            self.queue.put(int(ids[0]))

    def end(self, *_: Any) -> None:
        self.queue.put(None)


class Decoder:
    """A token may be part of a character, and its text depends on the tokens before it."""

    def __init__(self, tokenizer: Any, context: list[int]) -> None:
        self.tokenizer = tokenizer
        self.context = context
        self.pending: list[int] = []

    def decode(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def take(self, is_last: bool = False) -> str:
        text = self.decode(self.context + self.pending)[len(self.decode(self.context)) :]
        if not is_last and (not text or text.endswith("\ufffd")):
            return ""
        self.context, self.pending = self.pending, []
        return text


def floats_in(row: Row, *names: str) -> dict[str, float]:
    return {name: float(row[name]) for name in names if name in row}


def penalizer(row: Row, prompt_tokens: int) -> Any:
    """OpenAI's two penalties, which transformers lacks."""
    presence, frequency = row.get("presence_penalty", 0), row.get("frequency_penalty", 0)

    def penalize(ids: Any, scores: Any) -> Any:
        counts = torch.bincount(ids[0, prompt_tokens:], minlength=scores.shape[-1])
        return scores - presence * (counts > 0) - frequency * counts

    return [penalize] if presence or frequency else []


class Completer(Writer):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.thread = ThreadPoolExecutor(1)

    def encode(self, prompt: str | list[dict[str, str]]) -> list[int]:
        is_chat = not isinstance(prompt, str)
        if is_chat and not self.tokenizer.chat_template:
            raise ValueError("messages: this model has no chat template. Give it a prompt instead.")
        if is_chat:
            prompt = self.tokenizer.apply_chat_template(prompt, add_generation_prompt=True, tokenize=False)
        most = min(self.tokens_max, self.positions - 1)
        text = prompt[: most * CHARS_PER_TOKEN]
        ids: list[int] = self.tokenizer(text, add_special_tokens=not is_chat, verbose=False)["input_ids"]
        if len(ids) > most or len(text) < len(prompt):
            raise ValueError(f"expected a prompt of at most {most} tokens, got more.")
        return ids

    def sampling(self, row: Row) -> dict[str, Any]:
        """What the caller leaves out is as the model's generation_config.json has it."""
        settings = floats_in(row, "repetition_penalty")
        if row.get("temperature") == 0 or row.get("top_p") == 0:
            return {**settings, "do_sample": False}
        asked = floats_in(row, "temperature", "top_p")
        if not asked and "top_k" not in row:
            return settings
        # transformers would otherwise choose among only 50 tokens.
        top_k = row.get("top_k", self.network.generation_config.top_k or 0)
        return {**settings, **asked, "do_sample": True, "top_k": top_k}

    def generate(self, ids: list[int], limit: int, row: Row, tokens: Tokens) -> None:
        if "seed" in row:
            torch.manual_seed(row["seed"])
        else:
            torch.seed()
        prompt = torch.tensor([ids], device=self.network.device)
        with torch.inference_mode():
            self.network.generate(
                prompt,
                attention_mask=torch.ones_like(prompt),
                max_length=len(ids) + limit,
                max_new_tokens=None,
                num_beams=1,
                streamer=tokens,
                stopping_criteria=[tokens],
                logits_processor=penalizer(row, len(ids)),
                **self.sampling(row),
            )

    def stream(self, row: Row) -> Iterator[dict[str, Any]]:
        ids = self.encode(row["prompt"])
        is_chat = not isinstance(row["prompt"], str)
        usual = self.positions if is_chat else self.new_tokens({})
        limit = min(row.get("max_new_tokens", usual), self.positions - len(ids))
        ends = self.network.generation_config.eos_token_id
        ends = ends if isinstance(ends, list) else [ends]
        decoder = Decoder(self.tokenizer, [] if is_chat else ids[-CONTEXT_TOKENS:])
        tokens = Tokens()
        running = self.thread.submit(self.generate, ids, limit, row, tokens)
        running.add_done_callback(tokens.end)
        try:
            for count, token in enumerate(iter(tokens.queue.get, None), 1):
                decoder.pending += [] if token in ends else [token]
                yield {
                    "text": decoder.take(is_last=token in ends or count == limit),
                    "prompt_tokens": len(ids),
                    "completion_tokens": count,
                    "is_cut": count == limit and token not in ends,
                }
        finally:
            tokens.is_stopped = True
            running.result()
