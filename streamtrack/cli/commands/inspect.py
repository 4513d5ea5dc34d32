"""The options and help of `streamtrack inspect`."""

from streamtrack.cli import options
from streamtrack.cli.startup import importing


def inspect(
    source: options.Source, axes: options.Axes = None, channel: options.Channels = None, z: options.Planes = None
) -> None:
    """Show the axes, channels and units of a movie.

    It also names any option that tracking the movie would need.
    """
    with importing():
        from streamtrack.cli.actions.inspect import run_inspect

    run_inspect(source, axes, channel or [], z)
