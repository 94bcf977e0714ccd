"""Sluice's own Python model for text-generation, which streams. It loads as transformers_model.py does."""

from __future__ import annotations

from typing import Any, Iterator

from transformers_model import load

__all__ = ["load", "stream"]


def stream(runner: Any, row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield from runner.stream(row)
