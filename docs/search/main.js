// Takes the place of MkDocs' own script, whose worker and request a browser refuses on a page from a folder.
function loadScript(name) {
  return new Promise((resolve) => {
    const script = Object.assign(document.createElement("script"), { src: `${base_url}/search/${name}`, onload: resolve });
    document.head.append(script);
  });
}

function resultFor(entry) {
  const link = Object.assign(document.createElement("a"), { href: `${base_url}/${entry.location}`, textContent: entry.title });
  const [article, heading, text] = ["article", "h3", "p"].map((tag) => document.createElement(tag));
  heading.append(link);
  text.textContent = entry.text.slice(0, 200);
  article.append(heading, text);
  return article;
}

async function startSearch(input, results) {
  await Promise.all(["lunr.js", "entries.js"].map(loadScript));
  const index = lunr(function () {
    this.field("title", { boost: 10 });
    this.field("text");
    searchEntries.forEach((entry, id) => this.add({ ...entry, id }));
  });
  function show() {
    // Word by word, since lunr would read the signs in `hydra:runtime` or `--with-data` as its own syntax.
    const found = index.query((query) => query.term(lunr.tokenizer(input.value).map(lunr.trimmer)));
    results.replaceChildren(...found.map(({ ref }) => resultFor(searchEntries[ref])));
    if (!found.length) results.textContent = results.dataset.noResultsText;
  }
  input.value = new URLSearchParams(location.search).get("q");
  input.addEventListener("input", show);
  show();
}

addEventListener("DOMContentLoaded", () => {
  const input = document.getElementById("mkdocs-search-query");
  if (input) startSearch(input, document.getElementById("mkdocs-search-results"));
});
