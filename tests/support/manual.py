"""The manual's pages, and the examples in them."""

import re

from support.node import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY / page).read_text())
