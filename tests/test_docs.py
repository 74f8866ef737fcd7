"""The manual's examples run, and its signatures are the real ones."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import tensormove
from tensormove import _selfcheck

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("page", ["reference.md", "migration.md"])
def test_examples(page):
    failed, attempted = doctest.testfile(str(DOCS / page), module_relative=False)
    assert attempted and not failed


@pytest.mark.parametrize("op", _selfcheck.small_calls("cpu"))
def test_signature(op):
    parameters = inspect.signature(getattr(tensormove, op)).parameters.values()
    plain = ", ".join(str(p.replace(annotation=p.empty)) for p in parameters).replace("'", '"')
    assert f"\n{op}({plain})\n" in (DOCS / "reference.md").read_text()


def test_pictures_can_be_drawn(tmp_path):
    pytest.importorskip("matplotlib")
    from docs.draw_pictures import draw_all

    draw_all(tmp_path)
    linked = set(re.findall(r"pictures/(\w+\.png)", (DOCS / "reference.md").read_text()))
    assert linked == {path.name for path in tmp_path.iterdir()}
    assert all((DOCS / "pictures" / name).exists() for name in linked)
