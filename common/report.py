"""One self-contained page of tables and figures."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from common.console import cell_text


def new_figure(rows: int = 1, columns: int = 1, height: float = 2.8, **shared: bool) -> tuple[Figure, list]:
    """A figure of the page's width, and its axes in reading order."""
    figure = Figure(figsize=(10, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())  # type: ignore[call-overload]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(text: str) -> str:
    """A user's text for a plot, where dollar signs would start mathematics."""
    return text.replace("$", r"\$")


def write_report(
    folder: Path, title: str, notes: Sequence[str], tables: Mapping[str, pd.DataFrame], figures: Mapping[str, Figure]
) -> None:
    """Writes `report.html`, and each figure as PNG and PDF under `figures/`."""
    (folder / "figures").mkdir(exist_ok=True)
    images = {}
    for name, figure in figures.items():
        path = folder / "figures" / f"{name.lower().replace(' ', '_')}.png"
        with matplotlib.rc_context({"pdf.fonttype": 42}):
            figure.savefig(path, dpi=110)
            figure.set_layout_engine("none")  # the layout is found, and finding it is most of the work
            figure.savefig(path.with_suffix(".pdf"))
        images[name] = base64.b64encode(path.read_bytes()).decode()
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = environment.get_template("report.html").render(
        title=title, notes=notes, tables=tables, images=images, cell_text=cell_text
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
