"""Loads a network and its processors from a folder, and runs no code that the folder holds or names."""

from __future__ import annotations

import json
import re
from typing import Any

import torch
import transformers

from .packages import install_advice
from .runner import Setup, SetupError

OWN_CODE = "Sluice runs no code from a repository. If you trust it, load it in a .py source of your own."
#: An attention or experts implementation may name a repository of kernels, which transformers would import.
KERNEL_REPOSITORY = re.compile(r'_implementation\w*": (\{[^}]*)?"[^"]*/')
TRAINING_ONLY = ("num_batches_tracked", "masked_spec_embed")


def device_of(setup: Setup) -> Any:
    if not setup.accelerated:
        return torch.device("cpu")
    if not torch.accelerator.is_available():
        raise SetupError(
            "its slice has an accelerator, which PyTorch cannot use",
            "Install a build of PyTorch for it, or change slices.devices and slices.provider.",
        )
    return torch.accelerator.current_accelerator()


def check_config(config: dict[str, Any]) -> None:
    if int(transformers.__version__.split(".")[0]) < 5:
        cause = f"it needs transformers 5, and Python has {transformers.__version__}"
        raise SetupError(cause, install_advice(["transformers>=5"]))
    (architecture, *_) = config.get("architectures") or [""]
    has_own_class = "auto_map" in config and not hasattr(transformers, architecture)
    if has_own_class or KERNEL_REPOSITORY.search(json.dumps(config)):
        raise SetupError("its config.json asks for code from a repository", OWN_CODE)


def load_part(setup: Setup, name: str, **options: Any) -> Any:
    """`name` is a class of transformers, such as AutoTokenizer."""
    return getattr(transformers, name).from_pretrained(
        str(setup.folder), trust_remote_code=False, local_files_only=True, **options
    )


def load_network(setup: Setup, unused: tuple[str, ...] = ()) -> Any:
    """`unused` starts the names of weights that the task never reads, and that the files may lack."""
    check_config(setup.config())
    device = device_of(setup)
    dtype = torch.float32 if device.type == "cpu" else "auto"
    network, report = load_part(setup, setup.loader, dtype=dtype, weights_only=True, output_loading_info=True)
    # transformers would fill these with random numbers, and only warn.
    needed = [name for name in report["missing_keys"] if not name.endswith(TRAINING_ONLY)]
    missing = sorted(name for name in needed if not name.startswith(unused))
    if missing:
        raise SetupError(
            f"its files lack weights that {setup.task} needs, such as {', '.join(missing[:3])}",
            "Use a model that was trained for this task, or set `task` to the one that it was trained for.",
        )
    return network.to(device).eval()


def pipeline_of(setup: Setup, network: Any, **parts: str) -> Any:
    """`parts` gives the class that loads each processor, by its argument's name."""
    loaded = {argument: load_part(setup, name) for argument, name in parts.items()}
    return transformers.pipeline(
        setup.task, network, device=network.device, trust_remote_code=False, **loaded
    )
