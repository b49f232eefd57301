"""The manual's code runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LOCAL_LINK = re.compile(r"\]\(([\w./-]*)(?:#([\w-]+))?\)")
HEADING = re.compile(r"^#+ (.+)$", re.MULTILINE)


def read(page):
    return PAGES[page].read_text(encoding="utf-8")


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(read(page))])
def test_the_code_of_a_page_runs_from_top_to_bottom(page):
    text, names = read(page), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        above = "\n" * text.count("\n", 0, block.start(1))  # So that a traceback gives the page's line.
        exec(compile(above + block[1], PAGES[page], "exec"), names)


def anchors(path):
    headings = HEADING.findall(path.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_the_links_of_a_page_lead_to_files_and_headings(page):
    for file, anchor in LOCAL_LINK.findall(read(page)):
        target = PAGES[page].parent / (file or page)
        assert target.exists()
        assert not anchor or anchor in anchors(target)
