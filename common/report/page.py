"""One self-contained page of tables and figures."""

import base64
import io
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from common.io.files import replacing, slug
from common.io.tables import write_table
from common.io.tables.writing import cell_text

COLUMN = 4.0  # inches: about a paper's column, so that text stays readable there
_SCREEN = 110  # CSS pixels to an inch of a figure
_FEWEST_PIXELS = 800  # across an image, so that a narrow one is sharp on a phone and in print
# Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#000000", "#F0E442", "#999999")
_MARKERS = "osD^vP*X"
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
    | {"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "\N{MINUS SIGN}": "$-$", "\n": " "}
)


class Page(NamedTuple):
    title: str
    notes: Sequence[str]
    tables: Mapping[str, pd.DataFrame]  # by heading
    figures: Mapping[str, Figure]
    answer: Sequence[str] = ()  # opens the page, with the first figure; the notes then close it


def new_figure(
    rows: int = 1, columns: int = 1, height: float = 2.8, width: float = 10, **shared: Any
) -> tuple[Figure, list]:
    """A figure and its axes in reading order."""
    figure = Figure(figsize=(width, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())
    for axis in axes:
        axis.set_prop_cycle(color=_COLOURS)
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def panels(count: int, across: int, height: float, margin: float = 0, **shared: Any) -> tuple[Figure, list[Axes]]:
    """`count` axes in a figure as wide as a paper's column. `margin` is the height that a legend or a bar adds."""
    columns, rows = min(count, across), math.ceil(count / across)
    figure, axes = new_figure(rows, columns, height + margin / rows, COLUMN, **shared)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def line_style(index: int, label: str) -> dict[str, Any]:
    """Lines differ in their markers too, so that they can be told apart in grey."""
    return {"color": colour(index), "marker": _MARKERS[index % len(_MARKERS)], "markersize": 4, "label": short(label)}


def shared_legend(figure: Figure, axes: Sequence[Axes], **options: Any) -> None:
    """One legend above all the panels, in as many columns as fit."""
    handles = {label: handle for axis in axes for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)}
    entry = 0.45 + 0.075 * max(map(len, handles), default=0)  # inches
    layout = {"ncols": max(1, int(figure.get_figwidth() / entry)), "columnspacing": 1, "handlelength": 1.4}
    figure.legend(handles.values(), handles, loc="outside upper center", frameon=False, **layout | options)


def literal(text: str) -> str:
    """A user's text for a plot, where dollar signs would start mathematics."""
    return text.replace("$", r"\$")


def short(name: str, most: int = 16) -> str:
    """`literal`, without its middle if it is too long for a plot. The page's tables have it whole."""
    return literal(name if len(name) <= most else f"{name[: most // 2]}\N{HORIZONTAL ELLIPSIS}{name[1 - most // 2 :]}")


def mean_and_deviation(values: Iterable[float], digits: int = 3, scale: float = 1) -> str:
    """`0.512 ± 0.020` over seeds, dividing by N - 1. Seeds without a score do not count."""
    known = scale * pd.Series(list(values), dtype=float).dropna()
    if known.nunique() < 2:  # seeds that drew nothing at random say nothing about the spread
        return "".join(f"{value:.{digits}f}" for value in known[:1])
    return f"{known.mean():.{digits}f} ± {known.std():.{digits}f}"


def _file_name(title: str) -> str:
    """From the title's words before any colon."""
    return slug(title.partition(":")[0])[:100]


def write_report(folder: Path, page: Page) -> None:
    """Writes `report.html`, the tables as CSV and LaTeX under `tables/`, and the figures as PNG and PDF."""
    for name, table in page.tables.items():
        write_table(folder / "tables" / f"{_file_name(name)}.csv", table)
        (folder / "tables" / f"{_file_name(name)}.tex").write_text(_latex(table), "utf-8", "backslashreplace")
    (folder / "figures").mkdir(exist_ok=True)
    for name, image in write_page(folder / "report.html", page).items():
        (path := folder / "figures" / f"{_file_name(name)}.png").write_bytes(image)
        path.with_suffix(".pdf").write_bytes(_drawn(page.figures[name], "pdf"))


def write_page(path: Path, page: Page) -> dict[str, bytes]:
    """One self-contained file. Returns its figures as PNG."""
    images = {name: _drawn(figure, "png") for name, figure in page.figures.items()}
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    shown = [
        (name, base64.b64encode(image).decode(), round(_SCREEN * page.figures[name].get_figwidth()))
        for name, image in images.items()
    ]
    text = environment.get_template("page.html").render(page._asdict(), images=shown, cell_text=cell_text)
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")
    return images


def _latex(table: pd.DataFrame) -> str:
    """With booktabs' rules. Brackets are braced, as one that starts a row would be read as an argument."""

    def escaped(value: object) -> str:
        return cell_text(value).translate(_LATEX)

    rows = [" & ".join(map(escaped, row)) + r" \\" for row in (table.columns, *table.itertuples(index=False))]
    lines = [rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}", r"\toprule", rows[0], r"\midrule", *rows[1:]]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _drawn(figure: Figure, form: str) -> bytes:
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings(), io.BytesIO() as file:
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's own text has every name in full
        figure.savefig(file, format=form, dpi=max(_SCREEN, _FEWEST_PIXELS / figure.get_figwidth()))
        figure.set_layout_engine("none")  # the layout is found, and finding it is most of the work
        return file.getvalue()
