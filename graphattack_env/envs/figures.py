"""What all pictures share: short names, and the ways out of a figure."""

from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from graphattack_env.core.storage import atomic


def short_text(name: object) -> str:
    text = f"{name:.4g}" if isinstance(name, float) else str(name)
    return text if len(text) <= 24 else f"{text[:23]}…"


def to_rgb(figure: Figure) -> np.ndarray:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def save_figure(figure: Figure, path: str | Path) -> None:
    with atomic(path) as draft:
        figure.savefig(draft, format=Path(path).suffix[1:] or "png")
