"""The manual's pages, as a Markdown parser reads them."""

import re

from markdown_it import MarkdownIt

from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/README.md")])


def parsed(path):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / path).read_text())


def blocks(path):
    """Each code block's language and text."""
    return [(token.info, token.content) for token in parsed(path) if token.type in ("fence", "code_block")]


def links(path):
    for token in parsed(path):
        for part in [token, *(token.children or ())]:
            yield from (part.attrs[name] for name in ("href", "src") if name in part.attrs)
            if part.type.startswith("html"):
                yield from re.findall(r'(?:href|src)="([^"]+)"', part.content)


def anchors(path):
    """As GitHub makes them from headings."""
    tokens = parsed(path)
    headings = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
