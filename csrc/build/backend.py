"""setuptools' build backend, made to see the PyTorch that the package is being installed beside.

A compiled extension fits only the PyTorch it was built with. Build isolation hides that one, and
listing torch as a build requirement would fetch whichever is newest.
"""

import importlib.util
import json
import os
import subprocess
import sys
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403

_PROBE = """
import importlib.util, json, sys
print(json.dumps(sys.path if importlib.util.find_spec("torch") else []))
"""


def _reveal_torch() -> bool:
    """Puts the target environment on `sys.path` if it has torch, and says whether it has."""
    if importlib.util.find_spec("torch"):
        return True
    # pip isolates through PYTHONPATH; uv runs another interpreter, which leaves the active prefix.
    prefixes = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    isolation = ("PYTHONPATH", "PYTHONNOUSERSITE")
    env = {key: value for key, value in os.environ.items() if key not in isolation}
    for python in (sys.executable, *(f"{prefix}/bin/python" for prefix in prefixes)):
        if os.path.exists(python):
            output = subprocess.check_output([python, "-c", _PROBE], env=env)
            if paths := json.loads(output.splitlines()[-1]):
                sys.path.extend(path for path in paths if path)
                return True
    return False


# With no torch installed, the installer is about to pick the newest, so build with that.
_MISSING = [] if _reveal_torch() else ["torch>=2.11"]


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return build_meta.get_requires_for_build_wheel(config_settings) + _MISSING


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return build_meta.get_requires_for_build_editable(config_settings) + _MISSING
