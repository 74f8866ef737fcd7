"""Builds two libraries with ninja: the ops, which need no Python, and the Python entry.

TENSORMOVE_CUDA=0 leaves the CUDA kernels out, TORCH_CUDA_ARCH_LIST chooses their architectures,
and MAX_JOBS limits the compilers that run at once. CC, CXX, CFLAGS and CXXFLAGS are honoured.
"""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CSRC = Path(__file__).resolve().parent / "csrc"
INCLUDES = [f"-I{CSRC}", f"-I{CSRC / 'include'}"]
SHARED = ["-fPIC", "-fvisibility=hidden"]
# Contracting a * b + c would make results differ between instruction sets.
C_FLAGS = ["-std=c11", "-O3", "-ffp-contract=off", *SHARED, *INCLUDES]
# at::parallel_for is serial without -fopenmp. The runtime is PyTorch's own, so none is linked.
CXX_FLAGS = ["-std=c++20", "-O2", "-fopenmp", "-DNDEBUG", "-DAT_PER_OPERATOR_HEADERS", *SHARED]
NVCC_FLAGS = ["-std=c++17", "-O3", f"-Xcompiler={','.join(SHARED)}", *INCLUDES]
# For a build with no GPU in sight. Each binary serves its whole generation, and PTX the later ones.
DEFAULT_ARCHITECTURES = "7.5;8.0;9.0+PTX"


def torch_tag() -> str:
    if not importlib.util.find_spec("torch"):  # only while the installer reads the metadata
        return "torch"
    import torch

    return "torch_" + re.sub(r"\W", "_", torch.__version__.split("+")[0])


KINDS = ("ops", "entry")
# The libraries' names carry PyTorch's version, so that import can tell a mismatch before loading.
TAG = torch_tag()


def tool(variable: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(variable, default))


def find_nvcc() -> str | None:
    from torch.utils.cpp_extension import CUDA_HOME  # None unless torch is a CUDA build

    if os.environ.get("TENSORMOVE_CUDA") == "0" or CUDA_HOME is None:
        return None
    return shutil.which("nvcc", path=f"{CUDA_HOME}/bin")


def architecture_flags() -> list[str]:
    import torch
    from torch.utils.cpp_extension import _get_cuda_arch_flags

    if not os.environ.get("TORCH_CUDA_ARCH_LIST") and not torch.cuda.is_available():
        os.environ["TORCH_CUDA_ARCH_LIST"] = DEFAULT_ARCHITECTURES
    return _get_cuda_arch_flags()


def rounding_flags() -> list[str]:
    """Makes casts from fp64 to 16 bits round as this torch's do: once, or by way of fp32."""
    import torch

    past_a_tie = torch.tensor(1 + 2**-11 + 2**-40, dtype=torch.float64)
    return ["-DTM_ROUND_TWICE"] if past_a_tie.half() == 1 else []


class Ninja:
    """A build file. Ninja reruns a step when its command, a source or a header has changed."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.lines = [
            "rule compile",
            "  command = $tool -MD -MF $out.d -c $in -o $out",
            "  depfile = $out.d",
            "  deps = gcc",
            "  description = compile $in",
            "rule link",
            "  command = $tool -shared $in -o $out $libraries",
            "  description = link $out",
        ]

    def step(self, rule: str, output: str, inputs: list[str], **variables: list[str]) -> str:
        escaped = (re.sub(r"([$ :])", r"$\1", path) for path in inputs)
        self.lines.append(f"build {output}: {rule} {' '.join(escaped)}")
        for name, words in variables.items():
            self.lines.append(f"  {name} = {shlex.join(words).replace('$', '$$')}")
        return output

    def compile(self, command: list[str], *patterns: str) -> list[str]:
        sources = sorted(source for pattern in patterns for source in CSRC.glob(pattern))
        return [
            self.step("compile", f"{source.relative_to(CSRC)}.o", [str(source)], tool=command)
            for source in sources
        ]

    def compile_together(self, command: list[str], pattern: str) -> str:
        """Compiles the sources as one unit, since parsing PyTorch's headers is most of the cost."""
        unit = self.directory / "together.cpp"
        text = "".join(f'#include "{source}"\n' for source in sorted(CSRC.glob(pattern)))
        if not unit.exists() or unit.read_text() != text:
            unit.write_text(text)
        return self.step("compile", "together.o", [unit.name], tool=command)

    def run(self) -> None:
        (self.directory / "build.ninja").write_text("\n".join(self.lines) + "\n")
        jobs = [f"-j{count}" for count in tool("MAX_JOBS")]
        subprocess.run(["ninja", *jobs], cwd=self.directory, check=True)


class Build(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        if "_ops_" in fullname:  # the same for every Python, and for none
            return os.path.join(*fullname.split(".")) + ".so"
        return super().get_ext_filename(fullname)

    def build_extensions(self) -> None:
        import torch
        from torch.utils.cpp_extension import include_paths, library_paths

        # The installer would replace an older torch, but only after this had been built for it.
        if torch.__version__ < "2.11":
            raise SystemExit(f"tensormove needs torch 2.11 or later, not {torch.__version__}")
        nvcc = find_nvcc()
        print(f"tensormove: building {f'with {nvcc}' if nvcc else 'for the CPU only'}")
        directory = Path(self.build_temp, TAG)
        directory.mkdir(parents=True, exist_ok=True)
        ninja = Ninja(directory)

        cxx = tool("CXX", "c++")
        abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
        headers = [f"-isystem{path}" for path in include_paths()]
        compile_cxx = [*cxx, *CXX_FLAGS, abi, *INCLUDES, *headers, *tool("CXXFLAGS")]
        libraries = [*(f"-L{path}" for path in library_paths()), "-ltorch_cpu", "-lc10"]

        python = [f"-isystem{sysconfig.get_path('include')}", f"-DTM_MODULE_NAME=_entry_{TAG}"]
        entry = ninja.compile([*compile_cxx, *python], "torch/python/*.cpp")
        ninja.step("link", "entry.so", entry, tool=cxx, libraries=[*libraries, "-ltorch_python"])

        compile_c = [*tool("CC", "cc"), *C_FLAGS, *rounding_flags(), *tool("CFLAGS")]
        objects = [ninja.compile_together(compile_cxx, "torch/*.cpp")]
        if nvcc:
            compile_c.append("-DTM_WITH_CUDA")
            compile_cuda = [nvcc, *NVCC_FLAGS, *rounding_flags(), *architecture_flags()]
            objects += ninja.compile(compile_cuda, "cuda/*.cu")
        objects += ninja.compile(compile_c, "ops/*.c", "core/*.c", "cpu/*.c")
        # nvcc links its own CUDA runtime in, so the result does not depend on PyTorch's.
        ninja.step("link", "ops.so", objects, tool=[nvcc] if nvcc else cxx, libraries=libraries)
        ninja.run()

        for kind, extension in zip(KINDS, self.extensions, strict=True):
            target = Path(self.get_ext_fullpath(extension.name))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(directory / f"{kind}.so", target)


setup(
    ext_modules=[Extension(f"tensormove._{kind}_{TAG}", []) for kind in KINDS],
    cmdclass={"build_ext": Build},
)
