"""Exports DETR to ONNX: python export.py facebook/detr-resnet-50 FOLDER."""

import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForObjectDetection


class Detector(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Gives a tuple, as the exporter expects."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Any) -> tuple[Any, Any]:
        result = self.network(pixel_values=pixels)
        return result.logits, result.pred_boxes


repository, folder = sys.argv[1:]
network = AutoModelForObjectDetection.from_pretrained(repository, attn_implementation="eager")
network.config.save_pretrained(folder)
batch = {0: "batch"}
with torch.no_grad():
    torch.onnx.export(
        Detector(network).eval(),
        (torch.zeros(2, 3, 800, 1066),),
        str(Path(folder) / "model.onnx"),
        input_names=["pixel_values"],
        output_names=["logits", "pred_boxes"],
        dynamic_axes={
            "pixel_values": {**batch, 2: "height", 3: "width"},
            "logits": batch,
            "pred_boxes": batch,
        },
        opset_version=17,
        dynamo=False,
    )
