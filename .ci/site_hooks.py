"""MkDocs hooks that make the site work from its folder, with no repository and no server."""

import json
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files, InclusionLevel

OUTSIDE_LINK = re.compile(r"\]\(\.\./([^)#]+)\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """A page links to a file outside docs/ by its relative path, and the site gets a page that shows it."""
    repository = Path(config.docs_dir).parent
    linked = set()
    for page in files.documentation_pages():
        linked.update(OUTSIDE_LINK.findall(page.content_string))
        page.content_string = OUTSIDE_LINK.sub(r"](source/\1.md)", page.content_string)
    # What is not a file gets no page, so MkDocs reports the link to it as broken.
    for name in sorted(name for name in linked if (repository / name).is_file()):
        path = repository / name
        text = f"# `{name}`\n\n````{path.suffix.lstrip('.')}\n{path.read_text(encoding='utf-8')}````\n"
        files.append(File.generated(config, f"source/{name}.md", content=text, inclusion=InclusionLevel.NOT_IN_NAV))
    return files


@event_priority(-100)
def on_post_build(config: MkDocsConfig) -> None:
    """The manual's part of the search index, as a script for docs/search/main.js."""
    folder = Path(config.site_dir, "search")
    index = json.loads((folder / "search_index.json").read_text(encoding="utf-8"))
    # A page's own entry repeats those of its sections.
    entries = [entry for entry in index["docs"] if "#" in entry["location"] and "source/" not in entry["location"]]
    (folder / "entries.js").write_text(f"const searchEntries = {json.dumps(entries)};", encoding="utf-8")
