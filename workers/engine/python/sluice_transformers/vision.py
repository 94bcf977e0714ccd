"""Tasks on images, which Sluice has already decoded to upright RGB."""

from __future__ import annotations

from typing import Any

from PIL import Image

from .network import load_network, load_part, pipeline_of
from .runner import Result, Row, Runner, Setup

NEW_TOKENS = 128


class ImageRunner(Runner):
    def __init__(self, setup: Setup, unused: tuple[str, ...] = ()) -> None:
        self.inputs = {**self.inputs, "media": ("uint8", ["batch", "height", "width", 3])}
        self.setup = setup
        self.network = load_network(setup, unused)


def picture_of(row: Row) -> Any:
    return Image.fromarray(row["media"])


class PipelineRunner(ImageRunner):
    def __init__(self, setup: Setup, **parts: str) -> None:
        super().__init__(setup)
        self.pipeline = pipeline_of(setup, self.network, image_processor="AutoImageProcessor", **parts)


class Classifier(PipelineRunner):
    def answer(self, row: Row) -> Result:
        return Result(self.pipeline(picture_of(row), top_k=self.setup.top_k or 5))


class Detector(PipelineRunner):
    def answer(self, row: Row) -> Result:
        found = self.pipeline(picture_of(row), threshold=row.get("threshold", 0.5))
        return Result(sorted(found, key=lambda each: -each["score"])[: self.setup.top_k])


class Matcher(PipelineRunner):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, tokenizer="AutoTokenizer")

    def answer(self, row: Row) -> Result:
        options = {name: value for name, value in row.items() if name != "media"}
        return Result(self.pipeline(picture_of(row), **options)[: self.setup.top_k])


class Embedder(ImageRunner):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.processor = load_part(setup, "AutoImageProcessor")

    def answer(self, row: Row) -> Result:
        batch = self.processor(picture_of(row), return_tensors="pt").to(
            self.network.device, self.network.dtype
        )
        # A model of images and text, such as CLIP, has a separate way in for each.
        embed = getattr(self.network, "get_image_features", self.network)
        return Result(embed(**batch).pooler_output.flatten().tolist())


class Reader(ImageRunner):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, unused=("encoder.pooler",))
        self.processor = load_part(setup, "AutoImageProcessor")
        self.tokenizer = load_part(setup, "AutoTokenizer")

    def answer(self, row: Row) -> Result:
        batch = self.processor(picture_of(row), return_tensors="pt").to(
            self.network.device, self.network.dtype
        )
        limit = row.get("max_new_tokens", NEW_TOKENS)
        (ids,) = self.network.generate(**batch, max_new_tokens=limit)
        text = self.tokenizer.decode(ids, skip_special_tokens=True).strip()
        return Result({"generated_text": text}, len(ids) > limit)
