"""A MkDocs hook. A page links to a file outside docs/ by its relative path, and the site gets a page that shows it."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

OUTSIDE_LINK = re.compile(r"\]\(\.\./([^)#]+)\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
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
