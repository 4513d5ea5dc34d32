"""`streamtrack report`: writes the HTML report of a run."""

from pathlib import Path

from streamtrack.analysis.experiment import Analysis
from streamtrack.cli.analysis_flags import AnalysisFlags
from streamtrack.cli.progress.reading_bar import reading_bar
from streamtrack.report.page import write_report
from streamtrack.runs.reader import Run


def run_report(run: Run, output: Path, colour: str | None, figures: Path | None, flags: AnalysisFlags) -> None:
    """Write the report, and its figures too if `figures` names a folder for them."""
    with reading_bar(run, f"Drawing {output.name}", shows_share=False):
        write_report(Analysis(run, **flags.keywords()), output, colour, figures)
    print(f"Wrote {output} and {figures}." if figures else f"Wrote {output}.")
    flags.print_unlisted_positions(run)
