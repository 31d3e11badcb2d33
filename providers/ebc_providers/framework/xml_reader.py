"""Reading a platform's XML by local names, since prefixes and namespaces vary by producer."""

from typing import NamedTuple
from xml.parsers import expat

from ebc_core.runtime import limits
from ebc_core.runtime.errors import Failure


class Element(NamedTuple):
    attributes: dict[str, str]
    text: list[str]  # In the pieces in which it was read.


class Document(NamedTuple):
    root: str
    elements: dict[str, list[Element]]  # By their path below the root.

    def text(self, path: str) -> str:
        """The text of the first element at a path, or "" if there is none."""
        return "".join(self.elements[path][0].text).strip() if path in self.elements else ""


def read(xml: bytes, source: str, *paths: str) -> Document:
    """Read an XML document.

    Only the elements at `paths`, such as `Section/Item`, are kept. No error holds any text.
    """
    wanted = {tuple(path.split("/")): path for path in paths}
    found: dict[str, list[Element]] = {}
    roots: list[str] = []
    names: list[str] = []
    kept: list[Element | None] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        (names if kept else roots).append(_local(name))
        if len(kept) >= limits.NESTING:
            raise Failure(f"{source}: {limits.TOO_DEEP}")
        element = None
        if path := wanted.get(tuple(names)):
            element = Element({_local(key): value for key, value in attributes.items()}, [])
            found.setdefault(path, []).append(element)
        kept.append(element)

    def end(_: str) -> None:
        del names[-1:], kept[-1]

    def add_text(text: str) -> None:
        if element := kept[-1]:
            element.text.append(text)

    def refuse_dtd(*_: object) -> None:
        raise Failure(f"{source} has a DTD, which it never needs; remove it")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = add_text
    parser.StartDoctypeDeclHandler = refuse_dtd
    try:
        parser.Parse(xml.lstrip(), True)
    except expat.ExpatError as error:
        raise Failure(f"{source} is not valid XML: {error}") from None
    except (ValueError, LookupError):
        raise Failure(f"{source} declares an encoding that cannot be read; use UTF-8") from None
    return Document(roots[0], found)


def _local(name: str) -> str:
    return name.rpartition(":")[2]
