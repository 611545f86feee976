"""The manual's links resolve, its reference pages are complete, and its tutorial runs."""

import re
import shlex
from pathlib import Path

import pytest

from silobuzz.cli import main
from silobuzz.server.tool_catalog import TOOLS
from silobuzz.services.commands.registry import COMMANDS
from tests.shell import Shell

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [*ROOT.glob("*.md"), *DOCS.glob("*.md"), ROOT / "silobuzz/models/weights/README.md"]


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", read_prose(page), flags=re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def is_valid_link(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


def test_every_relative_link_resolves():
    broken_links = [
        (page.name, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page))
        if not is_valid_link(page, link)
    ]
    assert broken_links == []


def test_the_readme_lists_every_page():
    table = read_prose(ROOT / "README.md").partition("## Manual")[2]
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in table] == []


def test_every_page_that_the_source_names_exists():
    paths = [*ROOT.glob("config/*")]
    for directory in ("silobuzz", "scripts", "tests"):
        paths += (ROOT / directory).rglob("*.py")
    missing_pages = [
        (path.name, name)
        for path in paths
        for name in re.findall(r"\bdocs/([\w-]+\.md)", path.read_text("utf-8"))
        if not (DOCS / name).exists()
    ]
    assert missing_pages == []


@pytest.mark.parametrize(
    ("page_name", "names"),
    [
        ("chat.md", [f"!{name.value}" for name in COMMANDS]),
        ("cli.md", main.list_commands(None)),
        ("api.md", list(TOOLS)),
    ],
)
def test_a_reference_page_names_every_command(page_name, names):
    text = read_prose(DOCS / page_name)
    assert [name for name in names if not re.search(f"`{name}[ `]", text)] == []


async def test_the_tutorials_shell_commands_print_the_documented_first_line(tmp_path, monkeypatch):
    monkeypatch.chdir(DOCS)  # Like the tutorial's directory, it is a sibling of `examples`.
    shell = Shell.for_directory(tmp_path)
    tutorial = (DOCS / "tutorial.md").read_text("utf-8")
    steps = re.findall(r"^\$ silobuzz (.+)\n(.+)", tutorial, flags=re.MULTILINE)
    assert steps
    for arguments, expected_line in steps:
        output = await shell.get_output(*shlex.split(arguments))
        assert output.splitlines()[0] == expected_line
