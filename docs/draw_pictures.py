"""Runs the reference's examples, and draws `x` and `y` wherever the page shows a picture."""

import doctest
import re
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from torch import Tensor

_PAGE = Path(__file__).with_name("reference.md")
_CELL_INCHES, _PANEL_GAP, _ARROW_GAP = 0.36, 0.4, 2.4


def _draw_tensor(axes: Any, name: str, tensor: Tensor, left: float, largest: float) -> float:
    """Draws the panels from `left` on, centred on height 0, and returns their right edge."""
    panels = tensor.squeeze()
    rows, columns = panels.shape[-2:]
    start = left
    for panel in panels.reshape(-1, rows, columns).tolist():
        for row, values in enumerate(panel):
            for column, value in enumerate(values):
                x, y = left + column, row - rows / 2
                color = plt.get_cmap("Spectral")(0.12 + 0.8 * value / largest) if value else "0.85"
                axes.add_patch(plt.Rectangle((x, y), 1, 1, facecolor=color, edgecolor="white"))
                axes.text(x + 0.5, y + 0.54, f"{value:g}", ha="center", va="center", size=9)
        left += columns + _PANEL_GAP
    axes.text(start, -rows / 2 - 0.25, f"{name}  {list(tensor.shape)}", size=10)
    return left - _PANEL_GAP


def _draw(x: Tensor, y: Tensor, path: Path) -> None:
    figure, axes = plt.subplots()
    largest = float(max(x.max(), y.max()))
    middle = _draw_tensor(axes, "x", x, 0, largest)
    axes.arrow(middle + 0.6, 0, _ARROW_GAP - 1.6, 0, width=0.06, head_length=0.4, color="0.3")
    right = _draw_tensor(axes, "y", y, middle + _ARROW_GAP, largest)
    reach = max(tensor.squeeze().shape[-2] for tensor in (x, y)) / 2
    axes.set(xlim=(-0.3, right + 0.3), ylim=(reach + 0.3, -reach - 1), position=(0, 0, 1, 1))
    axes.axis("off")
    figure.set_size_inches((right + 0.6) * _CELL_INCHES, (2 * reach + 1.3) * _CELL_INCHES)
    figure.savefig(path, dpi=90)
    plt.close(figure)


def draw_all(folder: Path) -> None:
    scope: dict[str, Any] = {}
    for text, picture in re.findall(
        r"(.*?)\]\(pictures/(\w+\.png)\)", _PAGE.read_text(), re.DOTALL
    ):
        for example in doctest.DocTestParser().get_examples(text):
            exec(example.source, scope)
        _draw(scope["x"], scope["y"], folder / picture)


if __name__ == "__main__":
    draw_all(_PAGE.with_name("pictures"))
