"""Finds a tracker's results, and the judge for a truth."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.evaluation.boxes import BoxJudge
from streamtrack.evaluation.comparison import Evaluation
from streamtrack.evaluation.evaluate import Judge
from streamtrack.runs.export import file_names
from streamtrack.runs.format import is_run
from streamtrack.runs.reader import open_run
from streamtrack.sources.challenge import Annotations
from streamtrack.sources.folder.seqinfo import is_sequence
from streamtrack.sources.protocol import SOLE_POSITION
from streamtrack.truth.ctmc import BOXES, read_ctmc, read_mot
from streamtrack.truth.runs import read_run
from streamtrack.truth.sequence import Sequence


def judge_of(truth: Sequence | Annotations, margin_px: int) -> Judge | BoxJudge:
    return Judge(truth, margin_px) if isinstance(truth, Annotations) else BoxJudge(truth, margin_px)


@dataclass(frozen=True)
class Result:
    """A run's position, a MOT file, or a sequence in CTMC's layout such as a second annotator's."""

    path: Path
    position: str | None = None

    def judged(self, judge: Judge | BoxJudge, original: bool = False, shapes: bool = True) -> Evaluation:
        path = self.path
        if is_sequence(path):
            return judge.score(read_ctmc(path))
        if path.is_file():
            if is_sequence(folder := path.absolute().parent.parent) and path.absolute() == folder / BOXES:
                return judge.score(read_ctmc(folder))
            return judge.score(read_mot(path, path.with_name(f"{path.stem}_track.txt")))
        if not is_run(path) and (exported := path / f"{SOLE_POSITION}.txt").is_file():
            return Result(exported).judged(judge)
        run = open_run(path, self.position, original=original)
        position = run.position()
        if isinstance(judge, BoxJudge) and position.of_points():
            return judge.score(read_run(run, position.name))
        return judge.evaluate(position.slices(masks=judge.needs_masks), position.highest_id(), shapes)


def results_in(path: Path, names: Collection[str]) -> dict[str, Result]:
    """One tracker's results for the sequences of these names. A name such as HeLa/01 may go by its last part."""
    if not path.exists():
        raise StreamtrackError(f"{path} does not exist. Give a run, a MOT file, or a folder of them.")
    lookup: Callable[[str], Result | None]
    if is_run(path):
        lookup = {name: Result(path, name) for name in open_run(path).positions()}.get
    else:

        def lookup(name: str) -> Result | None:
            for own in name, *file_names([name]):
                if is_run(path / own) or is_sequence(path / own):
                    return Result(path / own)
                if (path / f"{own}.txt").is_file():
                    return Result(path / f"{own}.txt")
            return None

    ends = [name.rpartition("/")[2] for name in names]
    found = {
        name: lookup(name) or (lookup(end) if ends.count(end) == 1 else None)
        for name, end in zip(names, ends, strict=True)
    }
    if len(names) == 1 and not any(found.values()) and (path.is_file() or is_run(path) or is_sequence(path)):
        return dict.fromkeys(names, Result(path))
    return {name: result for name, result in found.items() if result}


def trackers_in(paths: Collection[Path], names: Collection[str]) -> dict[str, dict[str, Result]]:
    """By the tracker's name. A path is one tracker's, or holds a folder for each."""
    found: dict[Path, dict[str, Result]] = {}
    for path in paths:
        inside = [path] if results_in(path, names) else sorted(path.glob("[!.]*/"))
        if not (own := {folder: results for folder in inside if (results := results_in(folder, names))}):
            example = next(iter(names)).rpartition("/")[2]
            raise StreamtrackError(
                f"{path} holds no result for the truth's {len(names)} sequences. Name each as its sequence, as in "
                f"{example}.txt or a run {example}, or give one sequence as --truth."
            )
        found |= own
    short = [path.resolve().name for path in found]
    return {name if short.count(name) == 1 else str(p): found[p] for name, p in zip(short, found, strict=True)}
