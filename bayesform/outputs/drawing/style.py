"""The look of every figure. Nothing here touches pyplot or Matplotlib's global settings."""

from io import BytesIO

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from bayesform.outputs.drawing.chart import GRAY, INK, remove_control_characters

DOTS_PER_INCH = 110
TEXT_SIZE = 9


class NotebookFigure(Figure):
    """A figure that shows in a notebook although pyplot was never started."""

    def _repr_png_(self) -> bytes:
        return render_png(self)


def render_png(target: Figure) -> bytes:
    """Drawn once, where `savefig` would draw it twice to lay it out."""
    image = BytesIO()
    FigureCanvasAgg(target).print_png(image, pil_kwargs={"compress_level": 3})
    return image.getvalue()


def create_figure(width: float, height: float) -> Figure:
    return NotebookFigure((width, height), DOTS_PER_INCH, facecolor="white", layout="none")  # type: ignore[arg-type]


def style_axes(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GRAY)
    axes.tick_params(labelsize=TEXT_SIZE, color=GRAY, labelcolor=INK, length=3)


def escape_text(text: object) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return remove_control_characters(str(text)).replace("$", r"\$")
