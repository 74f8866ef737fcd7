import os

import hypothesis
import pytest
import torch

pytest.register_assert_rewrite("support")

from support.checks import DEVICES  # noqa: E402

# The same examples on every run. `--hypothesis-profile=explore` tries many new ones instead.
hypothesis.settings.register_profile(
    "seeded",
    max_examples=120,
    derandomize=True,
    deadline=None,
    database=None,
    report_multiple_bugs=False,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.register_profile(
    "explore", hypothesis.settings.get_profile("seeded"), max_examples=2000, derandomize=False
)
hypothesis.settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(2)  # Still threaded, without every worker taking every core.


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="also run the tests marked large")


def pytest_report_header():
    return f"torch {torch.__version__}, devices: {', '.join(DEVICES)}"


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore:.*torch.jit.* is (deprecated|not supported)")
    config.addinivalue_line("filterwarnings", "ignore:ComplexHalf support is experimental")
    config.addinivalue_line("markers", "large: tensors of 2^30 elements and more; needs --large")
    config.addinivalue_line("markers", "kernels: every kernel kind, quick enough for a sanitizer")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--large"):
        large = [item for item in items if item.get_closest_marker("large")]
        config.hook.pytest_deselected(items=large)
        items[:] = [item for item in items if not item.get_closest_marker("large")]


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
