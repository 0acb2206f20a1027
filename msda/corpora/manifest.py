"""A user's own corpus: a table with a row for each clip, which names its audio or holds its features."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from common.errors import UserError
from common.io.audio import AUDIO_SUFFIXES
from common.io.files import on_disk, some_of
from common.io.tables import find_column, numbers_of, plain_name
from common.io.tables.header import Header, find_header
from common.io.tables.reading import composed, read_columns
from msda.corpora import own as own_features
from msda.corpora.clips import Clip
from msda.corpora.rows import EMOTION, FILE, SPEAKER, clips_in, distinct, place_of
from msda.corpora.stored import Corpus
from msda.corpora.times import row_times, time_role

_ARRAYS = ("features", "feature", "embedding", "embeddings", "npy")
_ID = ("id", "clip", "clip_id", "utterance", "utterance_id", "utt", "utt_id", "name", "key", "sample_id", "index")
_KNOWN = {plain_name(name) for name in (*_ID, *SPEAKER, *EMOTION, *FILE)}
_MOMENT = re.compile(r"(time|timestamp|times|position)(s|secs?|seconds|ms)?")
# What describes a clip or rates it, and so is no feature.
_ABOUT = re.compile(
    r"((speaker|actor|emotion|emo|label|class|target|age|sex|gender|take|repetition|session|sentence|statement|trial|"
    r"fold|split|row|year|intensity|valence|arousal|activation|dominance|confidence|agreement|channels?|sr|"
    r"sampl(e|ing)rate)(id|idx|index|code|no|num|number|age)?)"
)
_MANY_BESIDE_AUDIO, _MANY_WITHOUT = 16, 8  # numeric columns; a description of audio has fewer


class Manifest(NamedTuple):
    clips: list[Clip]
    notes: list[str]
    features: Corpus | None = None


def read_manifest(path: Path, own: bool | None = None) -> Manifest:
    """`own` says whether numeric columns are the features. By default, their number and the files decide."""
    header = find_header(path, (*FILE, *_ARRAYS, *EMOTION, *SPEAKER), required=False)
    names = list(filter(None, header.names))
    file, arrays, ids, emotion, speaker = (find_column(names, k) for k in (FILE, _ARRAYS, _ID, EMOTION, SPEAKER))
    others = [name for name in names if name not in (file, arrays, emotion, speaker) and _may_be_feature(name)]
    if "prediction" in names:  # a run's own table, to which labels were added
        others = [name for name in others if not name.startswith("p_") and name != "problem"]
    table, rest = _read(header, list(pd.Index(names).drop(others)), others)
    cells = pd.concat([table, rest], axis=1)
    file, arrays = file or _naming(cells, AUDIO_SUFFIXES), _naming(cells, (".npy",), file, arrays)
    table = composed(table, file, arrays).assign(**{name: cells[name].fillna("") for name in (file, arrays) if name})
    numeric = [] if arrays else [name for name in rest if _numeric(rest[name])]
    files = table[file].str.replace(r"#t=.*", "", regex=True) if file else None
    columns = numeric if numeric and _are_features(path, files, len(numeric), own) else []
    if not (file or arrays or columns):
        raise UserError(f"{path} has no column named 'file', and none of features. Add one, with each clip's path.")
    if not (key := file or arrays or (ids if ids and table[ids].is_unique and table[ids].all() else None)):
        table[key := "#row"] = [f"{path.name}#row={row}" for row in range(1, len(table) + 1)]
    rows = clips_in(path, table, key, emotion, speaker)
    clips = distinct(((f"{path}, line {line}", clip) for line, clip in rows.items()), "Keep one.")
    used = {key, arrays, emotion, speaker, *columns, *row_times(path, table)[2]}
    unused = [name for name in names if name not in used]
    notes = [f"Columns not used in {path.name}: {some_of(unused, 30)}."] * bool(unused)
    notes += [f"Repeated rows of {path.name} count once: {len(rows) - len(clips)}."] * (len(clips) < len(rows))
    if not (arrays or columns):
        _refuse_unread_times(path, cells, rows, [name for name in unused if name != ids])
        hint = f"To take the numeric columns of {path.name} as its features, set --features=own"
        return Manifest(clips, notes + [hint] * bool(numeric and own is None))
    firsts = _firsts(path, rows, cells[[arrays] if arrays else columns], "Give each clip one row.")
    if arrays:
        corpus, said = own_features.from_files(path, clips, table.loc[firsts, arrays].tolist())
    else:
        corpus, said = own_features.from_columns(path, clips, columns, numbers_of(path, rest.loc[firsts], columns))
    return Manifest(corpus.clips, said + notes, corpus)


def _may_be_feature(column: str) -> bool:
    name = plain_name(column)
    return not (_ABOUT.fullmatch(name) or _MOMENT.fullmatch(name) or time_role(column) or name in _KNOWN)


def _read(header: Header, texts: Sequence[str], others: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Only `texts` are held as text, since the others may be thousands of features."""
    table = read_columns(header, texts, as_text=True)
    rest = read_columns(header, others) if others else table[[]]
    lines = table.index.union(rest.index)
    if lines.empty:
        raise UserError(f"{header.path} has a header but no rows. Export it again, or remove it.")
    return table.reindex(lines, fill_value=""), rest.reindex(lines)


def _naming(cells: pd.DataFrame, suffixes: tuple[str, ...], *likely: str | None) -> str | None:
    """The column that names files of such a kind, whatever it is called."""
    texts = [*filter(None, likely), *cells.select_dtypes("str")]
    return next((name for name in texts if cells[name].str.lower().str.endswith(suffixes).any()), None)


def _numeric(column: pd.Series) -> bool:
    """Mostly numbers will do, so that a stray word is refused by its line and does not cost the column."""
    if column.dtype.kind in "fiu":
        return True
    return (
        column.dropna().astype(str).str.fullmatch(r"\s*[-+\u2212]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?\s*", False).mean() > 0.5
    )


def _are_features(path: Path, files: pd.Series | None, count: int, own: bool | None) -> bool:
    if files is None or own:
        return True
    if any(os.path.isfile(path.parent / on_disk(name.replace("\\", "/"))) for name in files):  # noqa: PTH113
        return own is None and count >= _MANY_BESIDE_AUDIO
    return count >= _MANY_WITHOUT or (count > 2 and not files.str.lower().str.endswith(AUDIO_SUFFIXES).any())


def _refuse_unread_times(path: Path, cells: pd.DataFrame, rows: dict[int, Clip], unused: list[str]) -> None:
    """Times under a name that is not known would turn a file's segments into one clip, or into the wrong ones."""
    cure = "If rows are parts of a file, name their times start and end. If not, remove the column."
    timelike = [n for n in unused if cells[n].dropna().astype(str).str.fullmatch(r"[\d.,: e-]*\d\s*(m?s)?|").all()]
    _firsts(path, rows, cells[timelike], cure)
    for name in unused:
        if _MOMENT.fullmatch(plain_name(name)) and cells[name].str.match(r"\d{1,5}([.,:]|$)").any():
            raise UserError(f"{path}: column {name!r} may be where a clip starts or ends. {cure}")
        if plain_name(name) == "channel" and cells[name].nunique() > 1:
            raise UserError(f"{path} has a column {name!r}, but channels are mixed. Save each as a file, or remove it.")
    has_ends = any(time_role(name) in ("end", "offset", "duration") for name in cells)
    if not has_ends and all(clip.end is None for clip in rows.values()):
        starts = {clip.file: clip.start for clip in rows.values()}
        if line := next((line for line, clip in rows.items() if clip.start != starts[clip.file]), None):
            raise UserError(f"{path}, line {line}: {rows[line].file} has several starts but no ends. Add a column end.")


def _firsts(path: Path, rows: dict[int, Clip], cells: pd.DataFrame, cure: str) -> list[int]:
    """The line that first lists each clip. A repeat must have the same `cells`."""
    firsts: dict[tuple, int] = {}
    for line, clip in rows.items():
        if (first := firsts.setdefault(place_of(clip), line)) != line:
            differs = cells.loc[[first, line]].nunique(dropna=False) > 1
            if differs.any():
                raise UserError(
                    f"{path}, line {line}: {clip.id} is listed before with another {differs.idxmax()!r}. {cure}"
                )
    return list(firsts.values())
