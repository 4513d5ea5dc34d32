"""What a useq sequence says about the channels and planes of its frames."""

from typing import Any

from streamtrack.errors import StreamtrackError, option
from streamtrack.sources.axes import Choice
from streamtrack.sources.channel_choice import choose_channel, choose_channels

SOURCE_NAME = "The acquisition"
"""What error messages call the source of the images."""


def tracked_channel(sequence: Any, choice: Choice) -> str | None:
    """The name of the channel to track, or None if the sequence names none.

    Raises if the options name a channel or plane that the sequence lacks, or leave open which one to track.
    """
    sequences = [sequence, *(position.sequence for position in sequence.stage_positions if position.sequence)]
    channels = [channel for part in sequences for channel in part.channels]
    names = list(dict.fromkeys(channel.config for channel in channels))
    tracked = names[choose_channel(SOURCE_NAME, len(names), choice.channel, names)] if names else None
    channel_count = len(names) or 1
    if choice.merge:
        choose_channels(SOURCE_NAME, channel_count, choice, names)
    for measured in choice.measure:
        choose_channel(SOURCE_NAME, channel_count, measured, names, to_measure=True)

    is_stacked = not channels or any(channel.do_stack for channel in channels if channel.config == tracked)
    if is_stacked:
        _check_plane(choice.z, plane_count=max(part.sizes.get("z", 0) for part in sequences))
    return tracked


def _check_plane(z: str | None, plane_count: int) -> None:
    is_open = z is None or (z.isdecimal() and int(z) >= plane_count)
    if plane_count > 1 and is_open:
        raise StreamtrackError(
            f"{SOURCE_NAME} has {plane_count} z planes. "
            f"Choose with {option('--z')}: max, mean, 3d, or 0 to {plane_count - 1}."
        )


def is_named(wanted: str, channel: str, number: int) -> bool:
    """Whether the user's word for a channel is its name, in upper or lower case, or its number."""
    return wanted.casefold() in (channel.casefold(), str(number))


def planned_images(event: Any, tracked: str, measure: tuple[str, ...]) -> dict[str, int]:
    """How many planes of each wanted channel the frame of an event has, according to its sequence."""
    z_plan = event.sequence.z_plan
    channels = event.sequence.channels
    if "p" in event.index:
        position_sequence = event.sequence.stage_positions[event.index["p"]].sequence
        if position_sequence:
            z_plan = position_sequence.z_plan or z_plan
            channels = position_sequence.channels or channels
    stack_depth = int(z_plan.num_positions()) if z_plan else 1
    if not channels:
        return {tracked: stack_depth}

    plane_counts = {}
    for number, channel in enumerate(channels):
        name = channel.config
        is_measured = not measure or any(is_named(wanted, name, number) for wanted in measure)
        if name != tracked and not is_measured:
            continue
        is_taken_now = event.index.get("t", 0) % channel.acquire_every == 0
        if is_taken_now:
            plane_counts[name] = stack_depth if channel.do_stack else 1
        else:
            plane_counts[name] = 0
    return plane_counts
