function draw(element, { data, layout }) {
  const axis = { automargin: true, zeroline: false, gridcolor: "#e6e6e6" };
  const styled = {
    margin: { l: 10, r: 10, t: 10, b: 10 },
    font: { family: "system-ui, sans-serif", size: 12 },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
    paper_bgcolor: "rgba(0,0,0,0)",
    hovermode: "closest",
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  };
  return Plotly.react(element, data, styled, { responsive: true, displayModeBar: false });
}

function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.tagName === "DETAILS") target.open = true;
}

addEventListener("hashchange", openTarget);
openTarget();
const figures = [...document.querySelectorAll("script.figure")];
Promise.all(figures.map((script) => draw(script.previousElementSibling, JSON.parse(script.textContent)))).then(() => {
  document.body.dataset.drawn = figures.length;
});
