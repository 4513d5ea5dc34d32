"""What OME-XML says about each image. OME-TIFF carries it, and bioio makes it for vendor files."""

from dataclasses import dataclass, replace
from xml.etree import ElementTree

from streamtrack.sources.axes import Stack
from streamtrack.units import MICROMETRES, SECONDS, Calibration, convert


@dataclass(frozen=True)
class Described:
    name: str
    element: ElementTree.Element

    def onto(self, stack: Stack) -> Stack:
        """The stack with these facts. Its own calibration fills in what is not given here."""
        pixels = self.element.find("{*}Pixels")
        if pixels is None:
            return stack
        x, z = (_amount(pixels, f"PhysicalSize{axis}", "µm", MICROMETRES) for axis in "XZ")
        calibration = Calibration(x, z, _amount(pixels, "TimeIncrement", "s", SECONDS))
        names = tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))
        times: dict[int, float] = {}
        stage = None
        for plane in pixels.iterfind("{*}Plane"):
            if (time_s := _amount(plane, "DeltaT", "s", SECONDS)) is not None and plane.get("TheT", "").isdecimal():
                times.setdefault(int(plane.attrib["TheT"]), time_s)
            if not stage:
                x, y = (_amount(plane, f"Position{axis}", "reference frame", MICROMETRES) for axis in "XY")
                stage = None if x is None or y is None else (x, y)
        times = times if len(set(times.values())) > 1 else {}
        names = names if any(names) else stack.channel_names
        calibration = calibration.over(stack.calibration)
        return replace(stack, channel_names=names, calibration=calibration, times_s=times, stage_um=stage)


def images_in(xml: str | None) -> list[Described]:
    return [Described(image.get("Name", ""), image) for image in _root(xml).iterfind("{*}Image")]


def other_files_in(xml: str | None) -> set[str]:
    """Those that hold planes of its images."""
    root = _root(xml)
    links = (link for link in root.iter() if link.tag.endswith("UUID"))  # as tifffile finds them
    return {link.get("FileName") or "-" for link in links if link.text != root.get("UUID")}


def _root(xml: str | None) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(xml or "")
    except ElementTree.ParseError:
        return ElementTree.Element("OME")


def _amount(element: ElementTree.Element, name: str, default_unit: str, units: dict[str, float]) -> float | None:
    return convert(element.get(name), element.get(f"{name}Unit", default_unit), units)
