"""PyTorch's own export of a model, for tests and benchmarks that need one to compare with."""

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
    "ForTokenClassification": Kind("AutoModelForTokenClassification", True, {"logits": TOKENS}),
    "ForQuestionAnswering": Kind(
        "AutoModelForQuestionAnswering", True, {"start_logits": TOKENS, "end_logits": TOKENS}
    ),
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
    for suffix, kind in KINDS.items():
        if suffix in architecture:
            return kind
    # sentence-transformers keeps the name of the network that it started from, but not its head.
    if architecture.endswith("Model") or architecture == "MPNetForMaskedLM":
        return ENCODER
    raise SystemExit(f"An export of {architecture} would lose its head.")


def text_sample(source: str, folder: Path) -> tuple[dict[str, Any], Axes]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    tokenizer.save_pretrained(folder)
    # Of unlike lengths, so that the trace keeps the mask.
    return dict(tokenizer(["One text.", "Another, longer text."], padding=True, return_tensors="pt")), TOKENS


def image_sample(source: str) -> tuple[dict[str, Any], Axes]:
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    picture = torch.zeros(3, 480, 640, dtype=torch.uint8)
    pixels = processor(images=[picture, picture], return_tensors="pt")["pixel_values"]
    return {"pixel_values": pixels}, BATCH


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
    feeds, axes = text_sample(source, folder) if kind.takes_text else image_sample(source)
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
