"""The canvas uses Matplotlib without pyplot, so it opens no window and has no global state."""

import io

from voxopf.core.errors import optional

optional("matplotlib", "drawing")

from matplotlib.figure import Figure  # noqa: E402
from matplotlib.patches import Patch  # noqa: E402

_LONGEST_KEY = 24
"""A picture with more colours than this gets no legend."""


class Canvas(Figure):
    """A figure that shows itself in a notebook, whether or not a backend is set up."""

    def __init__(self, width: float = 8, height: float = 4, **options: object) -> None:
        super().__init__(**{"figsize": (width, height), "layout": "constrained", **options})  # type: ignore[arg-type]

    def key(self, colours: dict[str, str]) -> None:
        """Add a legend along the bottom. Users' class names are never parsed as mathematics."""
        if len(colours) > _LONGEST_KEY:
            return
        patches = [Patch(facecolor=c, edgecolor="0.3") for c in colours.values()]
        legend = self.legend(
            patches, [" "] * len(patches), loc="outside lower center", ncols=6, frameon=False
        )
        for text, name in zip(legend.get_texts(), colours, strict=False):
            text.set(text=name, parse_math=False)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()
