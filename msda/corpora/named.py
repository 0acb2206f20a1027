"""A folder of audio, labelled by the names of its files or of its folders."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from common.errors import UserError
from common.io.audio import without_originals
from common.io.files import files_under
from msda.corpora.clips import CLASSES, EMOTIONS, Clip, emotion_name
from msda.corpora.layouts import LAYOUTS, LabelFiles, Layout

_Matches = dict[Path, re.Match]


def read_folder(root: Path, files: Sequence[Path], subset: str = "") -> tuple[str, list[Clip], list[str]]:
    """The layouts that `files` follow, a clip for each file, and warnings. A file that follows none has no label.

    `subset` may also name the layout, where two fit.
    """
    emotions, base, converted = _folder_emotions(files), root.resolve(), set(without_originals(files))
    clips = {f: Clip(f.as_posix(), emotions.get(f), excluded=None if f in converted else "copies") for f in files}
    endings = {file: _ending(base / file) for file in files}
    claims, warnings = _recognised(base, endings, subset)
    found = [layout for layout in LAYOUTS if layout.name in claims]
    subset = "" if subset in map(str.lower, claims) else subset
    for layout in found:
        own = _clips_of(layout, root, claims[layout.name], endings, emotions, subset)
        clips |= own
        count = sum(clip.emotion in (*CLASSES, "excited") and not clip.excluded for clip in own.values())
        if count != layout.clips and not subset and len(files) > 1:
            warnings.append(f"{layout.name} has {layout.clips} clips of the paper's four classes; {root} has {count}.")
    if subset and subset not in (known := [name for layout in found for name in layout.subsets if name]):
        raise UserError(f"{root} has no subset #{subset}. " + (f"Choose from: {', '.join(known)}." if known else ""))
    name = " and ".join(layout.name for layout in found) or ("folders by emotion" if emotions else "unlabelled audio")
    return name + f"#{subset}" * bool(subset), list(clips.values()), warnings


def _recognised(base: Path, endings: Mapping[Path, str], named: str) -> tuple[dict[str, _Matches], list[str]]:
    """By layout, the files that it labels; and warnings. It takes all the files of its pattern, or none."""
    claims, warnings, left = defaultdict[str, _Matches](dict), [], dict(endings)
    for patterns, group in itertools.groupby(LAYOUTS, lambda layout: layout.patterns):
        rivals, by_hint = list(group), defaultdict[str, _Matches](dict)
        for file, ending in list(left.items()):
            if match := _match(ending, *patterns):
                folders = map(str.lower, (named, *reversed((base / file).parent.parts)))
                hints = (r.name for folder in folders for r in rivals if r.folders and re.fullmatch(r.folders, folder))
                by_hint[next(hints, "")][file] = match
                del left[file]
        for hint, matches in by_hint.items():
            misfit = {
                r.name: next((f for f in matches if not re.fullmatch(r.fits, f.stem.lower())), None) for r in rivals
            }
            fitting = [name for name, file in misfit.items() if file is None]
            if hint and hint not in fitting and (hint.lower() == named or not fitting):
                fitting, misfit = [], {hint: misfit[hint]}
            if not fitting:
                why = " and ".join(f"{file} does not fit {name}" for name, file in misfit.items())
                cure = "Move such files away, or list the clips in a manifest"
                warnings.append(
                    f"The names in {base} give no labels: they look like a known corpus's, but {why}. {cure}."
                )
                continue
            claims[chosen := hint if hint in fitting else fitting[0]] |= matches
            if hint and hint != chosen:
                warnings.append(f"{base} is read as {chosen}, since {misfit[hint]} does not fit {hint}.")
            if not hint and fitting[1:]:  # the first has the narrower fields, so it seldom fits by chance
                warnings.append(
                    f"The names in {base} fit both {' and '.join(fitting)}, whose codes differ. They are read as "
                    f"{chosen}. Add #{chosen.lower()} or #{fitting[1].lower()} to the path to say which it is."
                )
    return claims, warnings


def _clips_of(
    layout: Layout,
    root: Path,
    matches: _Matches,
    endings: Mapping[Path, str],
    folder_emotions: Mapping[Path, str | None],
    subset: str,
) -> dict[Path, Clip]:
    labels, clips, seen = _read_labels(root, layout.labels) if layout.labels else {}, {}, set()
    # Of several copies, a lossless one nearest the top is kept.
    for file in sorted(matches, key=lambda file: (file.suffix.lower() not in (".wav", ".flac"), len(file.parts))):
        match = matches[file]
        code = labels.get(match["id"], folder_emotions.get(file)) if layout.labels else match["emotion"]
        emotion = emotion_name(layout.codes.get(code, code)) if code else None
        speaker = f"{layout.name} {match.expand(layout.speaker)}"  # ids collide between corpora
        reasons = {
            "copies": (key := (speaker, emotion, file.stem.lower())) in seen,
            f"outside #{subset}" if subset else "outside the paper's subset (#all keeps them)": (
                not _match(endings[file], layout.subsets.get(subset, ".*"))
            ),
            "not in the label files": bool(labels) and not code,
        }
        seen.add(key)
        clips[file] = Clip(file.as_posix(), emotion, speaker, excluded=next(filter(reasons.get, reasons), None))
    for reason, pattern in layout.excluded.items():
        clips |= {f: Clip(f.as_posix(), excluded=reason) for f, ending in endings.items() if _match(ending, pattern)}
    return clips


def is_label_file(path: Path, layout_names: str) -> bool:
    labels = (layout.labels for layout in LAYOUTS if layout.name in layout_names)
    return path.suffix.lower() == ".txt" and any(each and _match(_ending(path), each.path) for each in labels)


def _ending(path: Path) -> str:
    return "/".join((*path.parent.parts[-3:], path.stem)).lower()


def _match(ending: str, *patterns: str) -> re.Match | None:
    return next((match for pattern in patterns if (match := re.search(f"(?:^|/)(?:{pattern})$", ending))), None)


def _read_labels(root: Path, labels: LabelFiles) -> dict[str, str]:
    """From the label files under `root`, or beside it."""
    candidates = (*sorted(root.resolve().parent.glob("[!.]*.txt")), *files_under(root, (".txt",)))
    texts = (path.read_text(encoding="latin-1") for path in candidates if _match(_ending(path), labels.path))
    return {match["id"]: match["emotion"] for text in texts for match in re.finditer(labels.line, text.lower())}


def _folder_emotions(files: Sequence[Path]) -> dict[Path, str | None]:
    """Where two folders side by side are named by emotions, they and all their neighbours label what they hold."""
    folders = {folder for parent in {file.parent for file in files} for folder in (parent, *parent.parents)}
    named = Counter(folder.parent for folder in folders if folder.name.casefold() in EMOTIONS)
    if max(named.values(), default=0) < 2:
        return {}
    nearest = {file: next((f for f in file.parents[:-1] if f.parent in named), None) for file in files}
    return {file: emotion_name(folder.name) for file, folder in nearest.items() if folder}
