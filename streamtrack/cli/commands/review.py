"""The options and help of `streamtrack review`."""

from streamtrack.cli import options
from streamtrack.cli.startup import importing


def review(run: options.RunFolder, port: options.Port = 0, browser: options.Browser = True) -> None:
    """Watch and correct a finished or live run in the browser."""
    with importing():
        from streamtrack.cli.page_server import serve
        from streamtrack.review.run_backend import review_of
        from streamtrack.runs.reader import open_run

    serve(review_of(open_run(run)), port, browser)
