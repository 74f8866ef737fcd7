"""setuptools' build backend, made to see the PyTorch that the package is being installed beside.

A compiled extension fits only the PyTorch it was built with. Build isolation hides that one, and
listing torch as a build requirement would fetch whichever is newest.
"""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403

_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
# Another version of Python could not import that environment's torch.
_PROBE = f"""
import importlib.util, json, sys
usable = sys.version_info[:2] == {sys.version_info[:2]} and importlib.util.find_spec("torch")
print(json.dumps(sys.path if usable else []))
"""


def _target_python() -> str:
    """The interpreter of the environment that is being installed into, as far as can be told."""
    first, *others = map(Path, os.get_exec_path())
    # pip runs that very interpreter. uv and build run one in a new environment, which they put
    # first on PATH. uv also overwrites VIRTUAL_ENV, so only PATH still names the activated one.
    if first == Path(sys.executable).parent:
        for directory in others:
            is_environment = any((directory.parent / mark).exists() for mark in _ENVIRONMENT_MARKS)
            if is_environment and (directory / "python").exists():
                return str(directory / "python")
    return sys.executable


def _reveal_torch() -> bool:
    """Puts the target environment on `sys.path` if it has torch, and says whether it has."""
    if importlib.util.find_spec("torch"):
        return True
    isolation = ("PYTHONPATH", "PYTHONNOUSERSITE")  # pip's means of hiding the environment
    env = {key: value for key, value in os.environ.items() if key not in isolation}
    output = subprocess.check_output([_target_python(), "-c", _PROBE], env=env)
    paths = json.loads(output.splitlines()[-1])
    sys.path.extend(path for path in paths if path)
    return bool(paths)


# With no torch installed, the installer is about to pick the newest, so build with that.
_MISSING = [] if _reveal_torch() else ["torch>=2.11"]


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return build_meta.get_requires_for_build_wheel(config_settings) + _MISSING


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return build_meta.get_requires_for_build_editable(config_settings) + _MISSING
