"""Loads the two compiled libraries, after checking that they were built for this PyTorch."""

import importlib
import re
from pathlib import Path

import torch

_DIRECTORY = Path(__file__).parent
_TAG = "torch_" + re.sub(r"\W", "_", torch.__version__.split("+")[0])


def library_path() -> str:
    """The shared library that registers the ops, which a libtorch program can load by itself."""
    return str(_DIRECTORY / f"_ops_{_TAG}.so")


def _explain_missing_library() -> str:
    versions = [
        path.stem.removeprefix("_ops_torch_").replace("_", ".")
        for path in sorted(_DIRECTORY.glob("_ops_torch_*.so"))
    ]
    if not versions:
        return (
            f"tensormove was imported from {_DIRECTORY}, where it has not been built. Run "
            "`pip install -e .` in the checkout, or leave the checkout to use an installed copy."
        )
    return (
        f"tensormove was built for torch {' and '.join(versions)}, but this is torch "
        f"{torch.__version__}. Build it again: activate this environment, and install tensormove "
        "from its source with `--force-reinstall --no-deps --no-cache-dir` added to the command. "
        "Without the last option, pip and uv may reuse the old build."
    )


if not Path(library_path()).exists():
    raise ImportError(_explain_missing_library())

torch.ops.load_library(library_path())
entry = importlib.import_module(f"._entry_{_TAG}", __package__)
ops = torch.ops.tensormove
