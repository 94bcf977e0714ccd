"""What every task is given and gives back. It imports only the standard library."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Dict, NamedTuple, Sequence, Tuple

Specs = Dict[str, Tuple[str, Sequence[Any]]]
Row = Dict[str, Any]


class SetupError(Exception):
    """A load that cannot succeed. The engine reports `fix` beside the message."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.fix = fix


class Setup(NamedTuple):
    folder: Path
    task: str
    #: Whether the slice has an accelerator. The environment already hides the others.
    accelerated: bool
    top_k: int | None
    max_tokens: int | None
    loader: str

    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = json.loads((self.folder / "config.json").read_bytes())
        return config

    def imports(self) -> list[str]:
        """What these files need beyond the task's own packages."""
        config = self.config()
        is_detr = config.get("model_type") in ("detr", "conditional_detr", "table-transformer")
        backbone = (config.get("backbone_config") or {}).get("model_type", "")
        uses_timm = "pretrained_cfg" in config or "timm" in backbone or (is_detr and not backbone)
        has_pieces = any(path.suffix in (".model", ".spm") for path in self.folder.iterdir())
        reads_pieces = has_pieces and not (self.folder / "tokenizer.json").exists()
        return ["timm"] * uses_timm + ["sentencepiece", "google.protobuf"] * reads_pieces


class Result(NamedTuple):
    output: Any
    #: The input or the output was cut at a limit.
    truncated: bool = False


class Runner:
    """A task that answers in JSON. A row is the input's fields, with its image or audio under "media"."""

    inputs: Specs = {"fields": ("string", ["batch"])}  # noqa: RUF012
    outputs: Specs = {"output": ("string", ["batch"]), "truncated": ("bool", ["batch"])}  # noqa: RUF012

    def answer(self, row: Row) -> Result:
        raise NotImplementedError

    def answer_all(self, rows: list[Row]) -> list[Result]:
        return [self.answer(row) for row in rows]

    def run(self, feeds: dict[str, Any]) -> dict[str, Any]:
        rows = [json.loads(fields) for fields in feeds["fields"]]
        for row, media in zip(rows, feeds.get("media", [])):
            row["media"] = media
        results = self.answer_all(rows)
        return {
            "output": [
                json.dumps(result.output, allow_nan=False, separators=(",", ":")) for result in results
            ],
            "truncated": [result.truncated for result in results],
        }
