"""The examples in the docs run, in a folder that holds what `infocons demo` leaves, and the links lead somewhere."""

import re
import shlex
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer.main

import infocons_dist as ic
from infocons_dist.cli import app, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs") / "demo"
    assert main(["demo", "--out", str(folder), "--workers", "0"]) == 0
    return folder


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


@each_page
def test_examples(page, demo, tmp_path, monkeypatch):
    """A command on the reader's own files is only parsed."""
    monkeypatch.chdir(tmp_path)
    Path("demo").symlink_to(demo)
    for line in re.findall(r"(?m)^infocons (.*)", "".join(blocks(page, "sh")).replace("\\\n", "")):
        command, *arguments = shlex.split(line, comments=True)
        if "demo/" in line:
            assert main([command, *arguments]) == 0, line
        else:
            typer.main.get_command(app).commands[command].make_context(command, arguments)
    exec("\n".join(blocks(page, "python")), {"ic": ic, "__name__": "__main__"})


@each_page
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_map_of_equations_names_real_code():
    names = re.findall(r"`((?:\w+\.)+\w+:[\w.]+)`", (ROOT / "docs/architecture.md").read_text())
    assert len(names) > 20
    for name in names:
        resolve_name(f"infocons_dist.{name}")
