addEventListener("DOMContentLoaded", () => {
  const { methods, resolution, colourscale, axes } = JSON.parse(document.getElementById("microscope-data").textContent);
  const single = Math.fround;
  const clip = (value, low, high) => Math.min(Math.max(value, low), high);
  const spaced = (low, high, count) => Array.from({ length: count }, (_, i) => low + ((high - low) * i) / (count - 1));

  function action(policy, ...observation) {
    const [positions, velocities] = observation.map((value, axis) => {
      const [low, high] = [policy.at_minus_one[axis], policy.at_plus_one[axis]];
      const angle = Math.acos(clip((2 * (value - low)) / (high - low) - 1, -1, 1));
      return Array.from({ length: policy.degree + 1 }, (_, order) => Math.cos(order * angle));
    });
    const size = policy.degree + 1;
    const term = (weight, index) => weight * positions[Math.floor(index / size)] * velocities[index % size];
    const sum = policy.coefficients.mean[0].reduce((total, weight, index) => total + term(weight, index), 0);
    return single(policy.clipped ? clip(sum, -1, 1) : sum);
  }

  function replay(policy, start) {
    const path = { x: [start], y: [0], earned: 0 };
    let [x, v, arrived] = [start, 0, false];
    for (let step = 0; step < 999 && !arrived; step++) {
      const push = action(policy, x, v);
      v = single(clip(v + single(clip(push, -1, 1) * 0.0015 - 0.0025 * Math.cos(3 * x)), -0.07, 0.07));
      x = single(clip(x + v, -1.2, 0.6));
      if (x <= -1.2 && v < 0) v = 0;
      arrived = x >= single(0.45) && v >= 0;
      path.earned += (arrived ? 100 : 0) - 0.1 * push * push;
      path.x.push(x);
      path.y.push(v);
    }
    return path;
  }

  function unpack(text) {
    const numbers = [...new Int16Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer)];
    const [x, y] = [0, 1].map((axis) => numbers.filter((_, i) => i % 2 === axis).map((n) => n * resolution[axis]));
    return { x, y };
  }

  function show(pane, method, seed, start) {
    const points = seed.field?.length ?? 61;
    const [x, y] = [spaced(-1.2, 0.6, points), spaced(-0.07, 0.07, points)];
    const z = seed.policy ? y.map((v) => x.map((position) => action(seed.policy, position, v))) : seed.field;
    const path = seed.policy ? replay(seed.policy, method.starts[start]) : unpack(seed.paths[start]);
    const colorbar = { title: { text: "action (left to right)", side: "right" }, thickness: 12 };
    const line = { x: path.x, y: path.y, mode: "lines" };
    const data = [
      ...(z ? [{ type: "heatmap", x, y, z, zmin: -1, zmax: 1, zsmooth: "best", colorscale: colourscale, colorbar }] : []),
      { ...line, line: { color: "white", width: 3.5 }, hoverinfo: "skip" },
      { ...line, line: { color: method.colour, width: 1.5 }, name: method.name },
      { x: [path.x[0]], y: [0], mode: "markers", marker: { color: "black", size: 8 }, name: "start" },
    ];
    const goal = { type: "line", x0: 0.45, x1: 0.45, y0: -0.07, y1: 0.07, line: { dash: "dot", width: 1 } };
    const [xaxis, yaxis] = [x, y].map((values, i) => ({ title: { text: axes[i] }, range: [values[0], values.at(-1)] }));
    const [title, name] = [`${method.name}, seed ${seed.seed}`, `chebyshev-policy-microscope-${method.id}`];
    const caption = "Colour: the push in each state. Line: the path from the dot to the goal (dotted).";
    draw(pane.querySelector(".plot"), { data, layout: { xaxis, yaxis, shapes: [goal], showlegend: false }, title, caption, name });
    const replayed = seed.policy ? `, and ${path.earned.toFixed(3)} as replayed here` : "";
    const remarks = { analytic: " The field is that of the first phase.", least_effort: " An open-loop control has no field." };
    pane.querySelector("figcaption").textContent =
      `From ${method.starts[start].toFixed(4)}: return ${seed.returns[start].toFixed(3)} as recorded${replayed}.` +
      (remarks[method.id] ?? "");
  }

  const panes = [];
  let share = 0.4999; // How far along its slider every pane's start is.
  for (const preferred of ["analytic", "ch_ars"]) {
    const pane = document.getElementById("microscope-pane").content.firstElementChild.cloneNode(true);
    document.getElementById("microscope").append(pane);
    const [method, seed, start] = pane.querySelectorAll("select, input");
    const chosen = () => methods[method.selectedIndex];
    const update = () => {
      start.value = Math.round(share * start.max);
      show(pane, chosen(), chosen().seeds[seed.selectedIndex], Number(start.value));
    };
    const listSeeds = () => {
      seed.replaceChildren(...chosen().seeds.map((s) => new Option(`${s.seed} (mean ${s.mean.toFixed(2)})`, s.seed)));
      start.max = chosen().starts.length - 1;
    };
    method.append(...methods.map((m) => new Option(m.name, m.id, false, m.id === preferred)));
    listSeeds();
    panes.push(update);
    method.onchange = () => (listSeeds(), update());
    seed.onchange = update;
    start.oninput = () => ((share = start.value / Math.max(start.max, 1)), panes.forEach((each) => each()));
    requestAnimationFrame(update); // Both panes have to be in the grid before either measures its width.
  }
});
