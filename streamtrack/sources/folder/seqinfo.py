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
MAX_BYTES, MAX_SIDE_PX = 2**20, 10**6


def is_sequence(folder: Path) -> bool:
    return (folder / NAME).is_file()


@dataclass(frozen=True)
class SeqInfo:
    length: int
    shape: tuple[int, int] | None
    images: Path
    """The folder of the frames, which need not exist."""
    frame_rate: float | None
    """Of the video that it came as."""
    sections: dict[str, dict[str, str]]
    """All that the file says, with the names in lower case."""

    @classmethod
    def of(cls, folder: Path) -> Self:
        file, parser = folder / NAME, configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
        if file.stat().st_size > MAX_BYTES:
            raise StreamtrackError(f"{file} is over 1 MB, where a few lines were expected. Replace it.")
        try:
            parser.read_file(line.strip() for line in file.read_text("utf-8-sig").splitlines())
        except (configparser.Error, UnicodeError) as error:
            reason = str(error).splitlines()[0].replace("'<???>'", "it").rstrip(".")
            raise StreamtrackError(f"Cannot read {file}: {reason}. Save it as an INI file in UTF-8.") from error
        sections = {name.lower(): {k: v.strip('"') for k, v in parser[name].items()} for name in parser.sections()}
        stated = sections.get("sequence", {})

        def number(name: str, lowest: int, highest: int) -> int:
            text = stated.get(name.lower(), "")
            if not (text.isdecimal() and len(text) < 10 and lowest <= int(text) <= highest):
                raise StreamtrackError(
                    f"{file} gives {name} as {text[:40]!r}. Under [Sequence] it must be a whole number from "
                    f"{lowest} to {highest:,}."
                )
            return int(text)

        sized = "imwidth" in stated or "imheight" in stated
        shape = (number("imHeight", 1, MAX_SIDE_PX), number("imWidth", 1, MAX_SIDE_PX)) if sized else None
        images = PureWindowsPath(stated.get("imdir") or "img1")  # takes either kind of slash
        if images.parts and not leads_inside(str(images)):
            raise StreamtrackError(f"{file} gives an imDir outside its own folder. Name a folder in it, such as img1.")
        rate = re.fullmatch(r"\d{1,6}(\.\d+)?", stated.get("framerate", ""))
        length, frame_rate = number("seqLength", 0, MAX_FRAME), float(rate[0]) if rate else 0
        return cls(length, shape, folder.joinpath(*images.parts), frame_rate or None, sections)

    @classmethod
    def beside(cls, table: Path) -> Self | None:
        """That of a table which lies in a sequence's folder, or in its gt/ or det/."""
        own = table.absolute().parent
        folder = own.parent if own.name in ("gt", "det") else own
        return cls.of(folder) if is_sequence(folder) else None
