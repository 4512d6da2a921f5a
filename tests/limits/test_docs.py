"""The pages on limits and guarantees stay true to the code."""

import re

from effects.core import limits
from tests.support import ROOT


def test_every_limit_is_on_the_page():
    page = (ROOT / "docs/limits.md").read_text()
    for name in filter(str.isupper, vars(limits)):
        value = getattr(limits, name)
        shown = {"BYTES": f"{value / 2**20:g} MiB", "SECONDS": f"{value / 86_400:g} days"}.get(name.split("_")[-1])
        assert f" {shown or format(value, ',')} " in page, name


def test_every_test_that_the_guarantees_cite_exists():
    cited = re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text())
    source = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert cited
    assert [name for name in cited if f"def {name}(" not in source] == []
