"""XML files of scanners and trackers."""

from pathlib import Path
from xml.etree import ElementTree

from OrganMotionLib.errors import InputError

MOST_BYTES = 50 * 2**20


def read_xml(path: Path, what: str) -> ElementTree.Element:
    """`what` names the file in messages."""
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"The {what} is larger than {MOST_BYTES // 2**20} MB. Choose its XML file.")
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"The {what} is cut short, or not XML ({error}). Export or copy it again.") from error
