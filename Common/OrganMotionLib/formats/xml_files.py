"""XML files of scanners and trackers."""

from pathlib import Path
from xml.etree import ElementTree

from OrganMotionLib.errors import InputError


def read_xml(path: Path, what: str, most_mb: int) -> ElementTree.Element:
    """`what` names the file in messages."""
    if path.stat().st_size > most_mb * 2**20:
        raise InputError(f"The {what} is larger than {most_mb} MB. Choose its XML file.")
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"The {what} is cut short, or not XML ({error}). Export or copy it again.") from error
