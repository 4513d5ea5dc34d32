"""seqinfo.ini, which describes a sequence of MOTChallenge or CTMC."""

import configparser
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Self

from streamtrack.errors import StreamtrackError
from streamtrack.sources.limits import MAX_FRAME
from streamtrack.sources.locations import leads_inside

NAME = "seqinfo.ini"
MAX_BYTES = 2**20
MAX_SIDE_PX = 10**6


def is_sequence(folder: Path) -> bool:
    """Whether a folder is a sequence of MOTChallenge or CTMC."""
    return (folder / NAME).is_file()


@dataclass(frozen=True)
class SeqInfo:
    """What a sequence's seqinfo.ini says."""

    length: int
    shape: tuple[int, int] | None
    images: Path
    """The folder of the frames, which need not exist."""
    frame_rate: float | None
    """That of the video from which the frames were taken."""
    sections: dict[str, dict[str, str]]
    """All that the file says, with the names in lower case."""

    @classmethod
    def of(cls, folder: Path) -> Self:
        """Read the file in a sequence's folder."""
        file = folder / NAME
        sections = _read_sections(file)
        stated = sections.get("sequence", {})

        def number(name: str, lowest: int, highest: int) -> int:
            text = stated.get(name.lower(), "")
            if not (text.isdecimal() and len(text) < 10 and lowest <= int(text) <= highest):
                raise StreamtrackError(
                    f"{file} gives {name} as {text[:40]!r}. Under [Sequence] it must be a whole number from "
                    f"{lowest} to {highest:,}."
                )
            return int(text)

        shape = None
        if "imwidth" in stated or "imheight" in stated:
            shape = number("imHeight", 1, MAX_SIDE_PX), number("imWidth", 1, MAX_SIDE_PX)
        images = PureWindowsPath(stated.get("imdir") or "img1")  # takes either kind of slash
        if images.parts and not leads_inside(str(images)):
            raise StreamtrackError(f"{file} gives an imDir outside its own folder. Name a folder in it, such as img1.")
        rate = re.fullmatch(r"\d{1,6}(\.\d+)?", stated.get("framerate", ""))
        frame_rate = float(rate[0]) if rate else 0
        length = number("seqLength", 0, MAX_FRAME)
        return cls(length, shape, folder.joinpath(*images.parts), frame_rate or None, sections)

    @classmethod
    def beside(cls, table: Path) -> Self | None:
        """Read that of the sequence in whose folder a table lies, or in whose gt/ or det/. Else return None."""
        folder = table.absolute().parent
        if folder.name in ("gt", "det"):
            folder = folder.parent
        return cls.of(folder) if is_sequence(folder) else None


def _read_sections(file: Path) -> dict[str, dict[str, str]]:
    if file.stat().st_size > MAX_BYTES:
        raise StreamtrackError(f"{file} is over 1 MB, where a few lines were expected. Replace it.")
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    try:
        parser.read_file(line.strip() for line in file.read_text("utf-8-sig").splitlines())
    except (configparser.Error, UnicodeError) as error:
        reason = str(error).splitlines()[0].replace("'<???>'", "it").rstrip(".")
        raise StreamtrackError(f"Cannot read {file}: {reason}. Save it as an INI file in UTF-8.") from error
    return {
        section.lower(): {name: value.strip('"') for name, value in parser[section].items()}
        for section in parser.sections()
    }
