"""Finds the channel that a user means by a name or a number."""

from collections.abc import Sequence

from streamtrack.errors import StreamtrackError, option
from streamtrack.sources.axes import Ambiguous, Choice


def channel_labels(count: int, names: Sequence[str]) -> list[str]:
    """Return a distinct name for each channel. One that is absent or repeated gets the channel's number."""
    stated = [names[number] if number < len(names) else "" for number in range(count)]
    return [
        name if name and stated.count(name) == 1 else f"{name or 'c'}{number}" for number, name in enumerate(stated)
    ]


def choose_channels(name: str, count: int, choice: Choice, names: Sequence[str]) -> list[int]:
    """Return the numbers of the tracked channel, and of those that are merged with it."""
    chosen = [choose_channel(name, count, channel, names) for channel in (choice.channel, *choice.merge)]
    if len(set(chosen)) < len(chosen):
        raise StreamtrackError(f"{option('--channel')} names one channel of {name} twice. Give each once.")
    return chosen


def choose_channel(name: str, count: int, channel: str | None, names: Sequence[str], to_measure: bool = False) -> int:
    """Return the number of the channel that a user means. `name` is that of the movie, for messages.

    A channel's name goes before a number, since channels are often named for their wavelength.
    """
    folded = [label.casefold() for label in names[:count]]
    if channel is None and count == 1:
        return 0
    if channel is not None and folded.count(channel.casefold()) == 1:
        return folded.index(channel.casefold())
    if channel is not None and channel.isdecimal() and int(channel) < count:
        return int(channel)
    problem = f"has {count} channels" if channel is None else f"has no channel {channel!r}"
    which = f"the one to track with {option('--channel')}"
    if to_measure:
        which = f"those to measure with {option('--measure')}"
    choices = ", ".join(f"{number} ({label})" for number, label in enumerate(names[:count])) or f"0 to {count - 1}"
    may_be_named_later = channel and not channel.isdecimal() and not names
    error_type = Ambiguous if may_be_named_later else StreamtrackError
    raise error_type(f"{name} {problem}. Choose {which}: {choices}.")
