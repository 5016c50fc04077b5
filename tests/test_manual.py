"""The manual's examples run as they are written, and its reference pages name all that there is."""

import importlib
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from browsing import browser  # noqa: F401
from lab import REPOSITORY
from replab.launchers.model.options import OPTION_KEYS

#: A fenced block: the file that the page says to save it as, if any, its language and its text.
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def page(name):
    return (REPOSITORY / name).read_text(encoding="utf-8")


def run_console(lab, block):
    """Type each `$ command`, and find what the page shows of its output. `...` is a gap, and lines may be wrapped."""
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        output = lab.run(*shlex.split(command.removeprefix("python ")))
        rest = " ".join(output.split())
        for part in filter(str.strip, re.split(r"^\.\.\.$", shown, flags=re.MULTILINE)):
            _, found, rest = rest.partition(" ".join(part.split()))
            assert found, f"`{command}` no longer prints\n{part}\nIt prints\n{output}"


def first_cells(text):
    """The names in the first column of the text's tables."""
    return set(re.findall(r"`([^`]+)`", " ".join(re.findall(r"^\|([^|]*)\|", text, re.MULTILINE))))


def names_under(heading, name):
    return first_cells(page(name).partition(f"# {heading}\n")[2].partition("\n#")[0])


def follow(lab, name):
    for file, language, block in BLOCK.findall(page(name)):
        if file:
            lab.write(file, block)
        elif language == "console":
            run_console(lab, block)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["answers", "examples", "csv"])
def test_a_pages_commands_print_what_it_shows(lab, name):
    shutil.copy(REPOSITORY / "examples/descent.py", lab.path)
    follow(lab, f"docs/{name}.md")
    assert "```console" in page(f"docs/{name}.md")


@pytest.mark.slow
def test_the_tutorial_leads_to_its_verdict(lab):
    lab.env["PATH"] = f"{Path(sys.executable).parent}:{lab.env['PATH']}"  # As in an activated environment.
    follow(lab, "docs/tutorial.md")
    [claim] = lab.table("claims", "digits")
    assert (claim["verdict"], claim["grade"], claim["n"]) == ("supported", "full", "20")
    assert (lab.path / "digits.zip").exists()


def test_the_readmes_examples_run(lab):
    blocks = {language: block for _, language, block in BLOCK.findall(page("README.md"))}
    lab.write("first.py", blocks["python"])
    shutil.copytree(REPOSITORY / "examples", lab.path / "examples")

    assert "rate=0.1 is better than rate=0.01" in lab.run("first.py")
    assert "20 skipped, 0 to run" in lab.run("first.py")
    run_console(lab, blocks["console"])


@pytest.mark.parametrize("module", ["replab", "replab.packaged"])
def test_the_page_of_names_lists_exactly_the_public_ones(module):
    assert names_under(f"`{module}`", "docs/api.md") == set(importlib.import_module(module).__all__)


def test_the_page_on_packaged_studies_names_all_of_replab_results():
    section = page("docs/packaged.md").partition("# Names in `replab.results`\n")[2].partition("\n#")[0]
    assert set(importlib.import_module("replab.results").__all__) <= set(re.findall(r"`(\w+)", section))


@pytest.mark.parametrize("module", ["replab.simd.jit", "replab.simd.lanes", "replab.simd.functions"])
def test_the_listed_simd_names_exist_and_cover_what_our_studies_use(module):
    sources = (path.read_text(encoding="utf-8") for path in REPOSITORY.glob("*_exp/**/*.py"))
    used = set(re.findall(r"\w+", " ".join(re.findall(rf"^from {module} import (.+)", "".join(sources), re.MULTILINE))))
    assert used
    assert used <= names_under(f"`{module}`", "docs/api.md") <= set(vars(importlib.import_module(module)))


def test_the_reference_has_every_command_and_key(lab):
    commands = re.search(r"\{([\w,]+)\}", lab.run("replab", "--help"))[1].split(",")
    assert {name.split()[1] for name in names_under("Commands", "docs/usage.md")} == set(commands)
    assert set(OPTION_KEYS) <= names_under("Keys of every study", "docs/usage.md")


@pytest.mark.slow
def test_the_sites_search_works_from_its_folder(lab, browser):  # noqa: F811
    lab.run("mkdocs", "build", "--config-file", str(REPOSITORY / "mkdocs.yml"), "--site-dir", str(lab.path / "site"))
    tab = browser.new_page(offline=True)
    for words, name in {"Lightning": "applications", "argparse": "programs", "examples": "examples"}.items():
        tab.goto((lab.path / "site/index.html").as_uri())
        tab.fill("input[name=q]", words)
        tab.keyboard.press("Enter")
        tab.click("#mkdocs-search-results a")
        assert f"/site/{name}.html" in tab.url
