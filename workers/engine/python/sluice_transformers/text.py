"""Tasks that write text from text."""

from __future__ import annotations

import json
from typing import Any

from .network import load_network, load_part, pipeline_of
from .runner import Result, Row, Runner, Setup

#: For a model whose files give no length. transformers' own default is 20.
NEW_TOKENS = 512
#: For a model whose files give no limit on its input.
INPUT_TOKENS = 4096
#: Far more than a token has, so that a long text is cut before it is tokenized.
CHARS_PER_TOKEN = 32


class Writer(Runner):
    """What the generating tasks share. Rows that are generated in the same way run together."""

    field = "generated_text"

    def __init__(self, setup: Setup) -> None:
        self.network = load_network(setup)
        self.tokenizer = load_part(setup, "AutoTokenizer")
        config = setup.config()
        self.positions: int = getattr(self.network.config, "max_position_embeddings", None) or INPUT_TOKENS
        self.tokens_max: int = min(self.positions, setup.max_tokens or self.tokenizer.model_max_length)
        #: T5's prefixes and ways of searching, by task.
        self.presets: dict[str, dict[str, Any]] = config.get("task_specific_params") or {}

    def plan(self, row: Row) -> dict[str, Any]:
        """Arguments for `generate`, and perhaps a `prefix` and a `src_lang`."""
        return {}

    def new_tokens(self, settings: dict[str, Any]) -> int:
        own = self.network.generation_config
        length = settings.pop("max_length", None) or own.max_length or 0
        return own.max_new_tokens or (length - 1 if length > 20 else NEW_TOKENS)

    def answer_all(self, rows: list[Row]) -> list[Result]:
        plans = [json.dumps([self.plan(row), row.get("max_new_tokens")]) for row in rows]
        results: dict[int, Result] = {}
        for plan in set(plans):
            places = [place for place, other in enumerate(plans) if other == plan]
            results.update(
                zip(places, self.write([rows[place]["text"] for place in places], *json.loads(plan)))
            )
        return [results[place] for place in range(len(rows))]

    def write(self, texts: list[str], settings: dict[str, Any], asked: int | None) -> list[Result]:
        prefix = settings.pop("prefix", "")
        if "src_lang" in settings:
            self.tokenizer.src_lang = settings.pop("src_lang")
        chars_max = self.tokens_max * CHARS_PER_TOKEN
        prompts = [prefix + text[:chars_max] for text in texts]
        lengths = [len(ids) for ids in self.tokenizer(prompts, verbose=False)["input_ids"]]
        batch = self.tokenizer(
            prompts,
            padding=len(prompts) > 1,
            truncation=True,
            max_length=self.tokens_max,
            return_tensors="pt",
        ).to(self.network.device)
        # The token that starts the decoder.
        skipped = 1
        usual = self.new_tokens(settings)
        limit = min(asked or usual, self.positions - skipped)
        shortest = settings.pop("min_length", None) or self.network.generation_config.min_length or 0
        settings.update(max_length=skipped + limit, max_new_tokens=None, min_length=min(shortest, limit))
        mask = batch["attention_mask"]
        sequences = self.network.generate(batch["input_ids"], attention_mask=mask, **settings)[:, skipped:]
        ends = self.network.generation_config.eos_token_id
        ends = {*(ends if isinstance(ends, list) else [ends])}
        return [
            Result(
                {self.field: self.tokenizer.decode(ids, skip_special_tokens=True)},
                len(text) > chars_max
                or length > self.tokens_max
                or (len(ids) == limit and ends.isdisjoint(ids[:-1])),
            )
            for text, length, ids in zip(texts, lengths, sequences.tolist())
        ]


class Rewriter(Writer):
    """The text is the whole prompt."""


class Summarizer(Writer):
    field = "summary_text"

    def plan(self, row: Row) -> dict[str, Any]:
        return self.presets.get("summarization", {})


class Translator(Writer):
    field = "translation_text"

    def plan(self, row: Row) -> dict[str, Any]:
        source, target = row.get("src_lang"), row.get("tgt_lang")
        if hasattr(self.tokenizer, "src_lang"):
            # Checked for both, since a tokenizer takes a code that it does not know for its unknown token.
            self.language_id(source, "src_lang")
            return {"src_lang": source, "forced_bos_token_id": self.language_id(target, "tgt_lang")}

        pairs: dict[tuple[Any, ...], dict[str, Any]] = {
            tuple(name[len("translation_") :].split("_to_")): preset
            for name, preset in self.presets.items()
            if name.startswith("translation_")
        }
        own = tuple(getattr(self.tokenizer, name, None) for name in ("source_lang", "target_lang"))
        pairs = pairs or {own: {}}
        # A text that starts with one of T5's own prefixes already says what it wants.
        for preset in [] if source or target else self.presets.values():
            if preset.get("prefix") and row["text"].startswith(preset["prefix"]):
                return {**preset, "prefix": ""}
        for pair, preset in pairs.items():
            if source in (None, pair[0]) and target in (None, pair[1]):
                return preset
        known = ", ".join(f"{a} to {b}" for a, b in pairs if a) or "one pair of languages, so give neither"
        raise ValueError(f"input.src_lang, input.tgt_lang: this model translates {known}.")

    def new_tokens(self, settings: dict[str, Any]) -> int:
        """A translation may be longer than its source, whatever the files say."""
        settings.pop("max_length", None)
        return 2 * self.tokens_max

    def language_id(self, code: str | None, field: str) -> int:
        ids = getattr(self.tokenizer, "lang_code_to_id", None) or self.tokenizer.get_added_vocab()
        if code not in ids:
            codes = ", ".join([name for name in ids if name[0].isalpha()][:8])
            raise ValueError(f"input.{field}: expected a code such as {codes}, got {code or 'nothing'}.")
        return int(ids[code])


class MaskFiller(Runner):
    def __init__(self, setup: Setup) -> None:
        self.pipeline = pipeline_of(setup, load_network(setup), tokenizer="AutoTokenizer")
        self.top_k = setup.top_k or 5

    def answer(self, row: Row) -> Result:
        tokenizer = self.pipeline.tokenizer
        masks = row["text"].count(tokenizer.mask_token)
        if masks != 1:
            raise ValueError(f"input.text: expected one {tokenizer.mask_token}, got {masks}.")
        most = min(tokenizer.model_max_length, INPUT_TOKENS)
        if len(tokenizer(row["text"][: most * CHARS_PER_TOKEN], verbose=False)["input_ids"]) > most:
            raise ValueError(f"input.text: expected at most {most} tokens, got more.")
        return Result(self.pipeline(row["text"], top_k=row.get("top_k", self.top_k)))
