"""Removing properties from an XMP packet. All others, of whatever namespace, stay as they are."""

import re
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from .photo import notes

LOCATION = re.compile(r"(?<![\w.-])[\w.-]+:(gps\w*|\w*(latitude|longitude|longtitude)|absolutealtitude)", re.IGNORECASE)
"""Drones have their own names for it, and DJI's include that misspelling."""

OUTDATED = re.compile(
    r"tiff:Orientation|x[am]p:Thumbnails|xmpNote:HasExtendedXMP"
    r"|(hdrgm|HDRGainMap|G?Container):\w+|G?Camera:(MotionPhoto|MicroVideo)\w*"
)
"""Untrue of a result, which is upright and comes without thumbnail, gain map or video clip."""


def without(packet: bytes, names: re.Pattern[str]) -> bytes:
    """``packet`` without the attributes and elements that ``names`` matches, such as ``exif:GPSLatitude``."""
    if not names.search(packet.replace(b"\0", b"").decode("latin-1")):
        return packet
    try:
        document = minidom.parseString(packet.rstrip(b"\0"))
    except ExpatError:
        notes.warning("XMP that is not valid XML, and so cannot be brought up to date, is left out")
        return b""
    removed = False
    for element in document.getElementsByTagName("*"):
        if names.fullmatch(element.tagName) and element.parentNode is not None:
            element.parentNode.removeChild(element)
            removed = True
        for name in filter(names.fullmatch, list(element.attributes.keys())):
            if not name.startswith("xmlns:"):
                element.removeAttribute(name)
                removed = True
    return "".join(node.toxml() for node in document.childNodes).encode() if removed else packet
