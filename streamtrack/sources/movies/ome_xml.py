"""What OME-XML says about each image. OME-TIFF carries it, and bioio makes it for vendor files."""

from dataclasses import dataclass, replace
from xml.etree import ElementTree

from streamtrack.sources.axes import Stack
from streamtrack.units import MICROMETRES, SECONDS, Calibration, convert


@dataclass(frozen=True)
class OmeImage:
    """One Image element of OME-XML."""

    name: str
    element: ElementTree.Element

    def onto(self, stack: Stack) -> Stack:
        """Return the stack with this metadata. It keeps its own units and channel names where none are given here."""
        pixels = self.element.find("{*}Pixels")
        if pixels is None:
            return stack
        calibration = Calibration(
            pixel_size_um=_amount(pixels, "PhysicalSizeX", "µm", MICROMETRES),
            z_step_um=_amount(pixels, "PhysicalSizeZ", "µm", MICROMETRES),
            interval_s=_amount(pixels, "TimeIncrement", "s", SECONDS),
        )
        names = tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))
        planes = pixels.findall("{*}Plane")
        return replace(
            stack,
            channel_names=names if any(names) else stack.channel_names,
            calibration=calibration.over(stack.calibration),
            times_s=_times_s(planes),
            stage_um=_stage_um(planes),
        )


def images_in(xml: str | None) -> list[OmeImage]:
    """Return the images that OME-XML describes. There are none if it is absent or damaged."""
    return [OmeImage(image.get("Name", ""), image) for image in _root(xml).iterfind("{*}Image")]


def other_files_in(xml: str | None) -> set[str]:
    """Return the names of the other files that hold planes of its images."""
    root = _root(xml)
    links = (link for link in root.iter() if link.tag.endswith("UUID"))  # as tifffile finds them
    return {link.get("FileName") or "-" for link in links if link.text != root.get("UUID")}


def _times_s(planes: list[ElementTree.Element]) -> dict[int, float]:
    """A frame's time is that of its first plane. One time throughout is a placeholder."""
    times_s: dict[int, float] = {}
    for plane in planes:
        time_s = _amount(plane, "DeltaT", "s", SECONDS)
        if time_s is not None and plane.get("TheT", "").isdecimal():
            times_s.setdefault(int(plane.attrib["TheT"]), time_s)
    return times_s if len(set(times_s.values())) > 1 else {}


def _stage_um(planes: list[ElementTree.Element]) -> tuple[float, float] | None:
    for plane in planes:
        x, y = (_amount(plane, f"Position{axis}", "reference frame", MICROMETRES) for axis in "XY")
        if x is not None and y is not None:
            return x, y
    return None


def _root(xml: str | None) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(xml or "")
    except ElementTree.ParseError:
        return ElementTree.Element("OME")


def _amount(element: ElementTree.Element, name: str, default_unit: str, units: dict[str, float]) -> float | None:
    return convert(element.get(name), element.get(f"{name}Unit", default_unit), units)
