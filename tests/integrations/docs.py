"""The code blocks of a page in docs/."""

import re

from tests.support import ROOT


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def files(page):
    """The blocks whose first line names the file to save them as."""
    return {named[1]: text for text in blocks(page, "python") if (named := re.match(r"# (\w+\.py)\n", text))}


def save(page, folder):
    for name, text in files(page).items():
        (folder / name).write_text(text)
