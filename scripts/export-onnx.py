"""Export a transformers model to a folder that `sluice serve` can run.

    pip install torch torchvision transformers onnx timm pillow
    python scripts/export-onnx.py cross-encoder/ms-marco-MiniLM-L6-v2 ./reranker

It handles text encoders, sequence classifiers, image classifiers and object detectors.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from huggingface_hub import snapshot_download

Axes = dict[int, str]

BATCH: Axes = {0: "batch"}
TOKENS: Axes = {0: "batch", 1: "tokens"}
PIPELINE_FILES = [
    "README.md",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "preprocessor_config.json",
    "[0-9]_*/config.json",
    "[0-9]_Dense/model.safetensors",
]


class Kind(NamedTuple):
    loader: str
    takes_text: bool
    outputs: dict[str, Axes]


ENCODER = Kind("AutoModel", True, {"last_hidden_state": TOKENS})
KINDS = {
    "ForSequenceClassification": Kind("AutoModelForSequenceClassification", True, {"logits": BATCH}),
    "ForImageClassification": Kind("AutoModelForImageClassification", False, {"logits": BATCH}),
    "ForObjectDetection": Kind("AutoModelForObjectDetection", False, {"logits": BATCH, "pred_boxes": BATCH}),
}


class ByPosition(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """The exporter passes and expects tuples, where transformers uses names."""

    def __init__(self, model: Any, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        result = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(result[name] for name in self.outputs)


def kind_of(config: Any) -> Kind:
    architecture = (config.architectures or [""])[0]
    if config.model_type == "timm_wrapper":
        return KINDS["ForImageClassification"]
    return next((kind for suffix, kind in KINDS.items() if suffix in architecture), ENCODER)


def text_sample(source: str, folder: Path) -> tuple[dict[str, Any], Axes]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    tokenizer.save_pretrained(folder)
    # Of unlike lengths, so that the trace keeps the mask.
    return dict(tokenizer(["One text.", "Another, longer text."], padding=True, return_tensors="pt")), TOKENS


def image_sample(source: str, any_size: bool) -> tuple[dict[str, Any], Axes]:
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    picture = torch.zeros(3, 480, 640, dtype=torch.uint8)
    pixels = processor(images=[picture, picture], return_tensors="pt")["pixel_values"]
    return {"pixel_values": pixels}, {**BATCH, 2: "height", 3: "width"} if any_size else BATCH


def copy_pipeline_files(source: str, folder: Path) -> None:
    root = Path(source if Path(source).is_dir() else snapshot_download(source, allow_patterns=PIPELINE_FILES))
    for path in (path for pattern in PIPELINE_FILES for path in root.glob(pattern)):
        target = folder / path.relative_to(root)
        target.parent.mkdir(exist_ok=True)
        shutil.copyfile(path, target)


def export(source: str, folder: Path) -> None:
    config = transformers.AutoConfig.from_pretrained(source)
    kind = kind_of(config)
    model = getattr(transformers, kind.loader).from_pretrained(
        source, attn_implementation="eager", dtype=torch.float32
    )
    folder.mkdir(parents=True, exist_ok=True)
    config.save_pretrained(folder)
    copy_pipeline_files(source, folder)
    any_size = "pred_boxes" in kind.outputs
    feeds, axes = text_sample(source, folder) if kind.takes_text else image_sample(source, any_size)
    with torch.no_grad():
        torch.onnx.export(
            ByPosition(model, list(feeds), list(kind.outputs)).eval(),
            tuple(feeds.values()),
            str(folder / "model.onnx"),
            input_names=list(feeds),
            output_names=list(kind.outputs),
            dynamic_axes=dict.fromkeys(feeds, axes) | kind.outputs,
            opset_version=17,
            dynamo=False,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="a repository on the hub, or a local folder")
    parser.add_argument("folder", type=Path, help="where to write the export")
    arguments = parser.parse_args()
    export(arguments.model, arguments.folder)
