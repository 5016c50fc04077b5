const drawn = new WeakMap();

function styled(layout) {
  const axis = { automargin: true, zeroline: false, gridcolor: "#e6e6e6" };
  return structuredClone({
    margin: { l: 10, r: 10, t: 10, b: 10 },
    font: { family: "system-ui, sans-serif", size: 12 },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
    hovermode: "closest",
    dragmode: matchMedia("(any-pointer: coarse)").matches ? false : "zoom", // A finger has to scroll the page.
    ...layout,
    height: undefined, // The style sheet sets it.
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  });
}

function save(plot, format) {
  const { title, caption, name } = drawn.get(plot);
  const text = `${title}<br><span style="font-size: 11px">${caption ?? ""}</span>`; // The caption is the figure's key.
  const top = 20 + 19 * text.split("<br>").length;
  const size = { width: 800, height: plot.offsetHeight + 60 + top, scale: format === "png" ? 3 : 1 };
  const heading = { text, font: { size: 14 }, y: 1 - 22 / size.height, yanchor: "top" };
  const layout = { ...plot.layout, legend: { orientation: "v" }, title: heading, margin: { t: top } };
  return Plotly.downloadImage({ data: plot.data, layout }, { format, filename: name ?? "figure", ...size });
}

async function draw(plot, figure) {
  if (!drawn.has(plot)) {
    const button = (textContent, onclick) => Object.assign(document.createElement("button"), { textContent, onclick });
    const whole = () => Plotly.relayout(plot, { "xaxis.autorange": true, "yaxis.autorange": plot.layout.yaxis.tickvals ? "reversed" : true });
    const buttons = ["svg", "png"].map((format) => button(`Save ${format.toUpperCase()}`, () => save(plot, format)));
    plot.closest("figure")?.append(...buttons, button("Show all", whole), button("Reset", () => draw(plot, drawn.get(plot))));
  }
  drawn.set(plot, figure);
  await Plotly.react(plot, figure.data, styled(figure.layout), { responsive: true, displayModeBar: false });
}

function openTarget() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  for (let part = target; part; part = part.parentElement) if (part.tagName === "DETAILS") part.open = true;
  target?.scrollIntoView();
}

addEventListener("hashchange", openTarget);
addEventListener("click", ({ target }) => target.hash && target.hash === location.hash && openTarget());
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("#verdicts details:not([open]), #missing:not([open])");
  closed.forEach((part) => (part.open = true));
  addEventListener("afterprint", () => closed.forEach((part) => (part.open = false)), { once: true });
  // With a view box, a figure shrinks to the paper without being drawn again.
  const pictures = document.querySelectorAll(".main-svg");
  pictures.forEach((svg) => svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`));
  addEventListener("afterprint", () => pictures.forEach((svg) => svg.removeAttribute("viewBox")), { once: true });
});
openTarget();
const figures = [...document.querySelectorAll("script.figure")];
const drawing = figures.map(async (s) => draw(s.previousElementSibling, { ...JSON.parse(s.textContent), name: s.dataset.name }));
Promise.all(drawing).then(() => (document.body.dataset.drawn = figures.length));
