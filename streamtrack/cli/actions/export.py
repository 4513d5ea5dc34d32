"""`streamtrack export`: writes a run in another format, and says if part of it may still change."""

from pathlib import Path

from streamtrack.analysis.export import export
from streamtrack.cli.analysis_flags import AnalysisFlags
from streamtrack.cli.phrases import count
from streamtrack.cli.progress.reading_bar import reading_bar
from streamtrack.runs.reader import Run


def run_export(run: Run, format_name: str, output: Path, margin_px: int, flags: AnalysisFlags) -> None:
    """Write the export, with a progress bar if the output is a terminal."""
    provisional_frames = _most_provisional_frames(run)
    with reading_bar(run, f"Writing {output.name}"):
        export(run, format_name, output, margin_px, **flags.keywords())
    print(f"Wrote {output}.")
    flags.print_unlisted_positions(run)
    if provisional_frames:
        print(f"The run is not finished, so its last {count(provisional_frames, 'frame')} may still change.")


def _most_provisional_frames(run: Run) -> int:
    """The largest number of frames that any position has not yet committed."""
    most = 0
    for position in run.positions().values():
        metadata = position.metadata()
        most = max(most, metadata.newest_frame - metadata.frontier)
    return most
