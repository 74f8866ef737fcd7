"""The C and C++ examples build as the manual says, and run with no Python."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from support.checks import needs_torchscript

import tensormove

ROOT = Path(__file__).parents[1]


def run(*command):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def linking(folder, *names):
    return [f"-L{folder}", f"-Wl,-rpath,{folder}", *(f"-l{name}" for name in names)]


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_c_program_on_the_installed_library(tmp_path):
    build, program = tmp_path / "build", tmp_path / "moves"
    # Optimising the kernels would take most of the time, and is not what is tested here.
    options = ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_INSTALL_LIBDIR=lib"]
    run("cmake", "-S", ROOT / "csrc", "-B", build, "--install-prefix", tmp_path, *options)
    run("cmake", "--build", build, "-j", os.cpu_count(), "--target", "install")
    flags = [f"-I{tmp_path}/include", *linking(tmp_path / "lib", "tensormove")]
    run("cc", ROOT / "examples/c/moves.c", *flags, "-o", program)
    words = " ".join(run(program).split())
    assert words == "batch_to_space 1 2 3 4 5 6 7 8 rolled in place 4 1 2 3 8 5 6 7"


class Upsample(torch.nn.Module):
    def forward(self, x):
        return tensormove.shift(tensormove.pixel_shuffle(x, 2), 1, -1)


@needs_torchscript
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_libtorch_program_runs_a_saved_module(tmp_path):
    torch.jit.script(Upsample()).save(tmp_path / "model.pt")
    home, program = Path(torch.__path__[0]), tmp_path / "run_module"
    flags = [f"-I{home}/include", *linking(home / "lib", "torch_cpu", "c10", "dl")]
    run("c++", "-std=c++20", ROOT / "examples/libtorch/run_module.cpp", *flags, "-o", program)
    assert "python" not in run("ldd", program, tensormove.library_path()).replace(
        str(home.parent), ""
    )
    output, grad = run(program, tensormove.library_path(), tmp_path / "model.pt").splitlines()
    assert output.strip() == "0 0 2 1 0 4 6 5"
    assert grad.strip() == "0 2 4 0 8 10 12 0"
