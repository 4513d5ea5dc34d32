"""Reads the plan of an acquisition, a useq sequence in YAML 1.2 or JSON. What could mean two things is refused."""

import itertools
import math
import re
import reprlib
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import useq
from pydantic import ValidationError
from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode, YAMLError

from streamtrack.errors import StreamtrackError

MAX_TIME_POINTS = 10**6
NAME_FIELDS = ("name", "pos_name", "config", "group", "channels")
TIME_FIELDS = ("interval", "duration")
SECONDS = re.compile(r"\d+(\.\d*)?")
TWO_PART_TIME = re.compile(r"\s*[+-]?\d+:[\d.]+Z?\s*")
ISO_MONTHS = re.compile(r"[+-]?P[^T]*M.*", re.IGNORECASE)
HOW_TO_WRITE_A_TIME = "Write seconds as in 300, or {minutes: 5}, or hours, minutes and seconds as in 00:05:00"
AXES = {"t": "time_plan", "p": "stage_positions", "g": "grid_plan", "c": "channels", "z": "z_plan"}


def read_plan(file: Path) -> Any:
    """Read the `useq.MDASequence` that a file describes. Raises unless it is a time-lapse with only one meaning."""
    try:
        stated = _read_yaml(file)
        if not isinstance(stated, dict):
            raise ValueError("it has no field, such as time_plan")
        sequence = useq.MDASequence.model_validate(stated)
        _check_fields("it", stated, sequence)
        _check_axis_order(sequence)
        _check_places(sequence)
        time_points = sum(1 for _ in itertools.islice(sequence.time_plan or (), MAX_TIME_POINTS + 1))
    except ValidationError as error:
        raise StreamtrackError(f"{file} is not a useq sequence: {_cause(error)}. Correct it.") from error
    except ZeroDivisionError as error:
        raise StreamtrackError(f"{file} has a duration with an interval of 0. Give loops instead.") from error
    except (YAMLError, TypeError, ValueError, OverflowError, RecursionError) as error:
        reason = " ".join(str(error).split())[:400]
        if "\N{NO-BREAK SPACE}".encode() in file.read_bytes():
            reason += ". It has no-break spaces, as text from a web page does, where YAML needs plain ones"
        raise StreamtrackError(f"{file} is not a useq sequence: {reason}. Correct it.") from error
    if time_points > MAX_TIME_POINTS:
        raise StreamtrackError(f"{file} takes over {MAX_TIME_POINTS:,} time points. Check its loops and duration.")
    if time_points < 2:
        raise StreamtrackError(
            f"{file} takes a single time point. Give it a time_plan, such as {{interval: 300, loops: 576}}."
        )
    return sequence


def _read_yaml(file: Path) -> Any:
    """Parse the file, with its names kept as text and its times checked."""
    yaml = YAML(typ="safe", pure=True)
    with file.open("rb") as opened:
        root = yaml.compose(opened)
    if yaml.version not in (None, (1, 2)):
        raise ValueError("it asks for an old YAML, in which 0100 is 64. Leave out its %YAML line")
    if root is None:
        return None
    for field, scalar in _scalars("", root):
        # JSON writes a character such as an emoji as two halves, which the YAML reader does not join.
        scalar.value = scalar.value.encode("utf-16", "surrogatepass").decode("utf-16")
        if field in TIME_FIELDS:
            _check_time(field, scalar)
        if field in TIME_FIELDS and SECONDS.fullmatch(scalar.value):
            scalar.tag = "tag:yaml.org,2002:float"  # even in quotes
        if field in NAME_FIELDS and not scalar.tag.endswith(":null"):
            scalar.tag = "tag:yaml.org,2002:str"  # or the name 010 would become 10
    return yaml.constructor.construct_document(root)


def _scalars(field: str, node: Any) -> Iterator[tuple[str, Any]]:
    """Yield every single value below a YAML node, with the name of its field. Raises on a repeated field."""
    if isinstance(node, ScalarNode):
        yield field, node
    elif isinstance(node, SequenceNode):
        for item in node.value:
            yield from _scalars(field, item)
    elif isinstance(node, MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            name = str(key.value)
            if name.isdecimal() and value.value == "":
                raise ValueError(f"line {_line(key)} has a comma before {name}. Write numbers as in 9500.5")
            if name in lines:
                raise ValueError(f"the key {name} is repeated, in line {lines[name]} and in line {_line(key)}")
            lines[name] = _line(key)
            yield from _scalars(name, value)


def _line(node: Any) -> int:
    return int(node.start_mark.line) + 1


def _check_time(field: str, scalar: Any) -> None:
    """Raise if a time is written in a way that is easily misread."""
    stated = f"{field} {scalar.value} in line {_line(scalar)}"
    if TWO_PART_TIME.fullmatch(scalar.value):
        raise ValueError(f"{stated} is ambiguous, since it could begin with hours or minutes. {HOW_TO_WRITE_A_TIME}")
    if ISO_MONTHS.fullmatch(scalar.value):
        raise ValueError(f"{stated} counts months. {HOW_TO_WRITE_A_TIME}")


def _cause(error: ValidationError) -> str:
    """The one complaint that matters. useq tries each kind of plan, so most are of fields that were never meant."""
    problems = error.errors()
    for problem in problems:
        if problem["type"] not in ("missing", "model_type"):
            # The location also holds list indices and the names of useq's classes, which the user never wrote.
            fields = [part for part in map(str, problem["loc"]) if re.fullmatch(r"[a-z_]+", part)]
            place = ".".join(fields)
            advice = HOW_TO_WRITE_A_TIME if place.endswith(TIME_FIELDS) else problem["msg"]
            return f"{place or 'it'} cannot be {reprlib.repr(problem['input'])}. {advice}"
    incomplete = f"{problems[0]['loc'][0]} is incomplete"
    missing = {str(problem["loc"][-1]) for problem in problems if problem["type"] == "missing"}
    if not missing:
        return incomplete
    return f"{incomplete}, and needs some of {', '.join(sorted(missing))}"


def _check_fields(name: str, stated: Any, parsed: Any) -> None:
    """Compare what the file says with what useq made of it. It ignores unknown fields, and takes any number."""
    fields = getattr(type(parsed), "model_fields", None)
    if isinstance(stated, dict) and fields:
        known = {*fields, *(field.alias for field in fields.values())}
        for key, value in stated.items():
            if key not in known:
                raise ValueError(f"{name} has no field {key!r}, only {', '.join(fields)}")
            if key in fields:
                _check_fields(key, value, getattr(parsed, key))
    elif isinstance(stated, list) and isinstance(parsed, Iterable):
        parsed_items = getattr(parsed, "phases", parsed)  # a list of time plans becomes one plan with phases
        for stated_item, parsed_item in zip(stated, parsed_items, strict=False):
            _check_fields(name, stated_item, parsed_item)
    elif isinstance(stated, bool) and not isinstance(parsed, bool):
        raise ValueError(f"{name} cannot be {str(stated).lower()}")
    elif isinstance(parsed, float) and not math.isfinite(parsed):
        raise ValueError(f"{name} cannot be {stated}")
    elif isinstance(parsed, timedelta) and parsed < timedelta(0):
        raise ValueError(f"{name} cannot be negative")


def _check_axis_order(sequence: Any) -> None:
    """Raise if the plan has an axis that its axis_order leaves out."""
    for axis, field in AXES.items():
        if getattr(sequence, field) and axis not in sequence.axis_order:
            raise ValueError(f"axis_order lacks {axis}, so {field} would be ignored")


def _check_places(sequence: Any) -> None:
    """Raise if only some positions have x or y. The others would be imaged wherever the stage was left."""
    for axis in "xy":
        # A position with a sequence of its own may get its places from a grid.
        places = [getattr(position, axis) for position in sequence.stage_positions if not position.sequence]
        if None in places and any(place is not None for place in places):
            raise ValueError(f"position {places.index(None) + 1} has no {axis}, though others do")
