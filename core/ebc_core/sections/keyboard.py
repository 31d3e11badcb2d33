"""`provision.keyboard`."""

from typing import Annotated

from ebc_core.schema.base import Closed, matching

PHASE = "files"

# They are written between quotes into files that a shell reads.
Words = Annotated[str, matching(r"[\w,:+()-]*", "XKB names, with commas between them")]


class Keyboard(Closed, frozen=True):
    layout: Words
    """The XKB layout, such as de. Several have commas between them."""
    model: Words = "pc105"
    """The XKB model."""
    variant: Words = ""
    """The layout's variant, such as nodeadkeys."""
    options: Words = ""
    """XKB options, such as compose:rwin."""

    def __post_init__(self) -> None:
        if not self.layout:
            raise ValueError("layout must name a layout, such as us")


class Keys(Closed, frozen=True):
    keyboard: Keyboard | None = None
    """The keyboard's layout, on the console and in X."""
