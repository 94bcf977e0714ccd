"""Turns a missing package into the command that installs it."""

from __future__ import annotations

import importlib.util
import re
import shlex
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from .runner import SetupError

PACKAGES = {"PIL": "pillow", "google.protobuf": "protobuf"}


def install_advice(packages: list[str]) -> str:
    python, names = shlex.quote(sys.executable), " ".join(map(shlex.quote, packages))
    is_managed = Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").exists()
    if is_managed and sys.prefix == sys.base_prefix:
        everything = " ".join(dict.fromkeys(["torch", "transformers", *map(shlex.quote, packages)]))
        return (
            f"Run `{python} -m venv .venv && .venv/bin/python -m pip install {everything}`, "
            'and set python = "./.venv/bin/python" for the model.'
        )
    installer = f"{python} -m pip install"
    if not is_installed("pip"):
        installer = f"{python} -m ensurepip && {installer}"
    return f"Run `{installer} {names}`, or name another interpreter in the model's `python` setting."


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def require(modules: list[str]) -> None:
    """Names all that are missing at once."""
    missing = [PACKAGES.get(module, module) for module in modules if not is_installed(module)]
    if missing:
        raise SetupError(f"it runs in Python, which lacks {', '.join(missing)}", install_advice(missing))


@contextmanager
def explaining_imports() -> Iterator[None]:
    """For the packages that transformers asks for only once it has read a model's files."""
    try:
        yield
    except ImportError as error:
        advised = re.search(r"pip install ([\w-]+)", str(error))
        if not advised:
            raise
        raise SetupError(
            f"it runs in Python, which lacks {advised[1]}", install_advice([advised[1]])
        ) from error
