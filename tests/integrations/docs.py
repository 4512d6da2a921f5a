"""The code blocks of a page in docs/."""

import re

from tests.docs import pages


def blocks(page, *languages):
    return [text for language, text in pages.blocks(f"docs/{page}") if language in languages]


def files(page):
    """The blocks whose first line names the file to save them as."""
    return {named[1]: text for text in blocks(page, "python") if (named := re.match(r"# (\w+\.py)\n", text))}


def save(page, folder):
    for name, text in files(page).items():
        (folder / name).write_text(text)
