"""The manual stays short, its links resolve, and its generated pages are current."""

import re
import runpy
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

REPOSITORY = Path(__file__).parents[2]
MOST_WORDS = 18_000
FOLDERS = "benchmarks", "design", "docs", "examples", "release", "screenshots", "tests", "tui"


def markdown_in(*folders):
    """Leaves out hidden folders, where engines and tools keep other people's files."""
    found = (path.relative_to(REPOSITORY) for folder in folders for path in (REPOSITORY / folder).rglob("*.md"))
    return sorted(REPOSITORY / path for path in found if not any(part.startswith(".") for part in path.parts))


PAGES = [*sorted(REPOSITORY.glob("*.md")), *markdown_in(*FOLDERS)]
USERS_PAGES = [REPOSITORY / "README.md", *(page for page in markdown_in("docs") if page.name != "architecture.md")]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    """Yields each relative link and image as the file that it names, and its anchor."""
    for child in (child for token in tokens(page) for child in token.children or ()):
        if child.type in ("link_open", "image"):
            url = urlsplit(child.attrs.get("href") or child.attrs["src"])
            if not url.scheme:
                yield (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


def anchors(page):
    """Returns the anchors that GitHub gives a page's headings."""
    parsed, found = tokens(page), []
    for position, token in enumerate(parsed):
        if token.type == "heading_open":
            text = "".join(child.content for child in parsed[position + 1].children)
            found.append(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-"))
    return {f"{name}-{n}" if (n := found[:position].count(name)) else name for position, name in enumerate(found)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_every_link_resolves(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = {target for target, _ in links(REPOSITORY / "README.md")}
    assert [page for page in markdown_in("docs") if page.resolve() not in linked] == []


def test_the_users_pages_stay_within_their_words():
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in USERS_PAGES) <= MOST_WORDS


def test_the_generated_pages_are_current():
    for page, text in runpy.run_path(str(REPOSITORY / "release" / "reference.py"))["pages"]().items():
        assert page.read_text(encoding="utf-8") == text, "Run `python release/reference.py`."


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest$", (REPOSITORY / "README.md").read_text(encoding="utf-8"), re.M)
    assert f"\n{command} || exit 1\n" in (REPOSITORY / ".ci" / "run").read_text()
