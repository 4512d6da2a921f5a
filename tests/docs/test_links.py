from urllib.parse import urlsplit

import pytest

from tests.docs.pages import PAGES, anchors, links
from tests.support import ROOT


def targets(page):
    for url in map(urlsplit, links(page)):
        if not url.scheme:
            yield (page.parent / url.path).resolve() if url.path else page, url.fragment


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_resolves(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in targets(page)
        if not (path.exists() and path.is_relative_to(ROOT)) or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(ROOT.glob("docs/*.md")) - {path for path, _ in targets(ROOT / "README.md")} == set()
