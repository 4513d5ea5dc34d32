"""Finds and reads the stored results of trackers."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.evaluation.evaluate import Result, needs_masks
from streamtrack.runs.export import file_names
from streamtrack.runs.format import is_run
from streamtrack.runs.reader import open_run
from streamtrack.sources.folder.seqinfo import is_sequence
from streamtrack.sources.protocol import SOLE_POSITION
from streamtrack.truth.ctmc import BOXES, read_ctmc
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.mot import read_mot
from streamtrack.truth.runs import read_run


@dataclass(frozen=True)
class StoredResult:
    """Where a result is: a run's position, a MOT file, or a sequence in CTMC's layout such as a second annotator's."""

    path: Path
    position: str | None = None

    def read_for(self, truth: GroundTruth, original: bool = False) -> Result:
        """Read what `evaluate` needs to score it against `truth`. With `original`, a run's corrections are ignored."""
        if is_sequence(self.path):
            return read_ctmc(self.path)
        if self.path.is_file():
            return _read_boxes(self.path)
        exported_boxes = self.path / f"{SOLE_POSITION}.txt"
        if exported_boxes.is_file() and not is_run(self.path):
            return _read_boxes(exported_boxes)

        run = open_run(self.path, self.position, original=original)
        position = run.position()
        if position.metadata().layout.bare_points and not truth.markers:
            return read_run(run, position.name)  # Its cells then match as clicks.
        return position.slices(masks=needs_masks(truth))


def results_in(path: Path, sequences: Collection[str]) -> dict[str, StoredResult]:
    """Find one tracker's result for each of these sequences that has one. HeLa/01 may also go by the name 01."""
    if not path.exists():
        raise StreamtrackError(f"{path} does not exist. Give a run, a MOT file, or a folder of them.")
    positions = set(open_run(path).positions()) if is_run(path) else None

    def result_named(name: str) -> StoredResult | None:
        if positions is None:
            return _result_in_folder(path, name)
        return StoredResult(path, name) if name in positions else None

    short_names = [_short_name(sequence) for sequence in sequences]
    results = {}
    for sequence, short_name in zip(sequences, short_names, strict=True):
        result = result_named(sequence)
        if result is None and short_names.count(short_name) == 1:
            result = result_named(short_name)
        if result is not None:
            results[sequence] = result

    is_one_result = path.is_file() or is_run(path) or is_sequence(path)
    if len(sequences) == 1 and not results and is_one_result:
        return dict.fromkeys(sequences, StoredResult(path))
    return results


def trackers_in(paths: Collection[Path], sequences: Collection[str]) -> dict[str, dict[str, StoredResult]]:
    """Find results by tracker and then by sequence. Each path is one tracker's, or holds a folder for each tracker."""
    by_path: dict[Path, dict[str, StoredResult]] = {}
    for path in paths:
        folders = [path] if results_in(path, sequences) else sorted(path.glob("[!.]*/"))
        by_folder = {folder: results_in(folder, sequences) for folder in folders}
        if not any(by_folder.values()):
            example = _short_name(next(iter(sequences)))
            raise StreamtrackError(
                f"{path} holds no result for the truth's {len(sequences)} sequences. Name each as its sequence, as in "
                f"{example}.txt or a run {example}, or give one sequence as --truth."
            )
        by_path |= {folder: results for folder, results in by_folder.items() if results}

    names = [path.resolve().name for path in by_path]
    by_tracker = {}
    for name, (path, results) in zip(names, by_path.items(), strict=True):
        tracker = name if names.count(name) == 1 else str(path)
        by_tracker[tracker] = results
    return by_tracker


def _read_boxes(file: Path) -> GroundTruth:
    """Read a MOT file, or the whole sequence if the file is the gt/gt.txt of one."""
    folder = file.absolute().parent.parent
    if is_sequence(folder) and file.absolute() == folder / BOXES:
        return read_ctmc(folder)
    return read_mot(file, file.with_name(f"{file.stem}_track.txt"))


def _result_in_folder(folder: Path, sequence: str) -> StoredResult | None:
    for name in (sequence, *file_names([sequence])):
        if is_run(folder / name) or is_sequence(folder / name):
            return StoredResult(folder / name)
        if (folder / f"{name}.txt").is_file():
            return StoredResult(folder / f"{name}.txt")
    return None


def _short_name(sequence: str) -> str:
    return sequence.rpartition("/")[2]
