"""Sluice's own Python model: any network that transformers can load from a folder.

To add a task, write a `Runner` and list it in `TASKS` here, and in `taskInputs` for its input.
"""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from typing import Any

from sluice_transformers.packages import explaining_imports, require
from sluice_transformers.runner import Runner, Setup

#: By task: a module of sluice_transformers, its class, and the transformers class that loads the network.
TASKS = {
    "embedding": ("encoders", "Encoder", "AutoModel"),
    "rerank": ("encoders", "Encoder", "AutoModelForSequenceClassification"),
    "text-classification": ("encoders", "Encoder", "AutoModelForSequenceClassification"),
    "zero-shot-classification": ("encoders", "Encoder", "AutoModelForSequenceClassification"),
    "token-classification": ("encoders", "Encoder", "AutoModelForTokenClassification"),
    "question-answering": ("encoders", "Encoder", "AutoModelForQuestionAnswering"),
    "fill-mask": ("text", "MaskFiller", "AutoModelForMaskedLM"),
    "translation": ("text", "Translator", "AutoModelForSeq2SeqLM"),
    "summarization": ("text", "Summarizer", "AutoModelForSeq2SeqLM"),
    "text2text-generation": ("text", "Rewriter", "AutoModelForSeq2SeqLM"),
    "text-generation": ("generation", "Completer", "AutoModelForCausalLM"),
    "image-classification": ("vision", "Classifier", "AutoModelForImageClassification"),
    "object-detection": ("vision", "Detector", "AutoModelForObjectDetection"),
    "zero-shot-image-classification": ("vision", "Matcher", "AutoModelForZeroShotImageClassification"),
    "image-feature-extraction": ("vision", "Embedder", "AutoModel"),
    "image-to-text": ("vision", "Reader", "AutoModelForImageTextToText"),
    "automatic-speech-recognition": ("audio", "Transcriber", "AutoModelForSpeechSeq2Seq"),
    "audio-classification": ("audio", "Classifier", "AutoModelForAudioClassification"),
}
IMPORTS = {"vision": ["PIL", "torchvision"], "audio": ["av"]}


def load(given: dict[str, Any]) -> Runner:
    # Sluice has fetched the files that it versions, and transformers is to fetch nothing more.
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    module, name, loader = TASKS[given["task"]]
    setup = Setup(**{**given, "folder": Path(given["folder"])}, loader=loader)
    require(["torch", "transformers", *IMPORTS.get(module, []), *setup.imports()])
    with explaining_imports():
        runner: Runner = getattr(importlib.import_module(f"sluice_transformers.{module}"), name)(setup)
    globals().update(INPUTS=runner.inputs, OUTPUTS=runner.outputs)
    return runner


def predict(runner: Runner, feeds: dict[str, Any]) -> dict[str, Any]:
    import torch

    with torch.inference_mode():
        return runner.run(feeds)
