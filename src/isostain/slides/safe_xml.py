"""Parsing XML that comes from outside."""

from xml.etree.ElementTree import Element, ParseError

from ..base.errors import IsostainError

MOST_XML_BYTES = 64 << 20


def parse_xml(text: str | bytes, name: str) -> Element:
    """The root of a document. Entities, which can swell without bound or read other files, are refused."""
    from defusedxml import DefusedXmlException, ElementTree

    if len(text) > MOST_XML_BYTES:
        raise IsostainError(f"{name} has over {MOST_XML_BYTES >> 20} MB of XML, which is the limit. Split it.")
    try:
        root: Element = ElementTree.fromstring(text)
    except DefusedXmlException:
        raise IsostainError(f"{name} declares XML entities, which are not safe to read. Export it again.") from None
    except (ParseError, ValueError, LookupError) as error:  # the last two for an unknown encoding
        raise IsostainError(f"{name} holds XML that is not valid ({error}). Export it again.") from None
    return root
