// The dendrogram, with a heat map between its labels and its branches; and the elbow plot.

const ROW_HEIGHT = 16;

function heatMap(left, top, cell) {
  const headings = data.variables.map((name, column) => {
    const transform = `translate(${left + (column + 0.5) * cell} ${top - 6}) rotate(-90)`;
    return svg("text", { transform, "dominant-baseline": "middle", "font-size": Math.min(12, cell) }, name);
  });
  const cells = (data.heat ?? []).flatMap((row, tip) =>
    row.map((z, column) => {
      const box = { x: left + column * cell, y: top + tip * ROW_HEIGHT, width: cell, height: ROW_HEIGHT };
      const hint = svg("title", {}, `${data.labels[tip]}, ${data.variables[column]}: z = ${z ?? "missing"}`);
      return svg("rect", { ...box, fill: heatColour(z) }, hint);
    }),
  );
  return svg("g", { "shape-rendering": "crispEdges" }, ...headings, ...cells);
}

function levelAxis(scale, x, top, bottom) {
  const ticks = scale.ticks.flatMap(([level, text]) => [
    svg("path", { d: `M${x(level)} ${top - 4}V${bottom}`, stroke: "#eee" }),
    svg("text", { x: x(level), y: top - 8, "text-anchor": level ? "middle" : "start" }, text),
  ]);
  return [...ticks, svg("text", { x: x(0.5), y: top - 26, "text-anchor": "middle" }, scale.label)];
}

function branches({ k, scale, row }, x, y) {
  const { levels } = data.scales[scale];
  const { clusters } = data.cuts[k];
  const cut = data.cuts[k].levels[scale];
  const elbow = (node) => `M${x(levels[node])} ${y(node)}H${x(levels[data.parents[node]])}V${y(data.parents[node])}`;
  const [lines, badges] = [[], []];

  for (let node = tipOfRow[row] ?? -1; node >= 0 && data.parents[node] !== node; node = data.parents[node]) {
    lines.push(svg("path", { class: "followed", d: elbow(node), stroke: "#ffd633", "stroke-width": 6 }));
  }
  if (cut !== null) {
    const d = `M${x(cut)} ${y(0) - ROW_HEIGHT / 2}v${data.labels.length * ROW_HEIGHT}`;
    lines.push(svg("path", { id: "cut", d, stroke: "#1a1a1a", "stroke-dasharray": "5 4" }));
  }
  data.parents.forEach((parent, node) => {
    const look = { stroke: clusterColour(clusters[parent]), "stroke-dasharray": data.unjoined[parent] ? "2 3" : "none" };
    lines.push(svg("path", { class: "branch", d: elbow(node), "stroke-width": 1.6, ...look }));
    if (clusters[node] < 0 || clusters[parent] >= 0) return;
    const [end, colour] = [x(cut ?? (levels[node] + levels[parent]) / 2), clusterColour(clusters[node])];
    const number = { x: end, y: y(node) + 3.5, fill: "#fff", "font-size": 10, "font-weight": 700, "text-anchor": "middle" };
    badges.push(
      svg("path", { d: `M${x(levels[node])} ${y(node)}H${end}`, stroke: colour, "stroke-width": 1.8 }),
      svg("circle", { cx: end, cy: y(node), r: 8, fill: colour }),
      svg("text", number, clusters[node] + 1),
    );
  });
  return [...lines, ...badges];
}

function tipLabels({ k, row }, right, y) {
  return data.labels.flatMap((label, tip) => {
    const [isCase, isFollowed] = [data.sizes[tip] === 1, tip === tipOfRow[row]];
    const box = { y: y(tip) - ROW_HEIGHT / 2, height: ROW_HEIGHT };
    const text = svg("text", { x: right - 10, y: y(tip) + 4, "text-anchor": "end" }, label);
    if (isCase) text.dataset.row = firstRowOfTip[tip];
    text.classList.toggle("followed", isFollowed);
    return [
      svg("rect", { ...box, width: right, fill: isFollowed ? "#ffe98a" : "none" }),
      svg("rect", { ...box, x: right - 6, width: 4, fill: clusterColour(data.cuts[k].clusters[tip]) }),
      text,
    ];
  });
}

let drawnHeatMap;

function drawDendrogram(state) {
  const cell = Math.max(9, Math.min(24, Math.floor(400 / data.variables.length)));
  const labelsEnd = Math.ceil(widestText(data.labels)) + 14;
  const left = labelsEnd + cell * data.variables.length + 4;
  const top = Math.max(44, Math.ceil(widestText(data.variables)) + 10);
  const width = Math.max(left + 360, byId("dendrogram").parentElement.clientWidth);
  const bottom = top + data.labels.length * ROW_HEIGHT;
  const x = (level) => left + level * (width - left - 24);
  const y = (node) => top + (data.positions[node] + 0.5) * ROW_HEIGHT;
  drawnHeatMap ??= heatMap(labelsEnd, top, cell);
  fillSvg("dendrogram", width, bottom + 4, [
    ...levelAxis(data.scales[state.scale], x, top, bottom),
    drawnHeatMap,
    ...tipLabels(state, labelsEnd, y),
    ...branches(state, x, y),
  ]);
}

function drawElbow({ k, score }, counts) {
  const [width, height, left, top, bottom] = [760, 240, 76, 14, 200];
  const { title, values } = data.scores[score];
  const known = values.filter((value) => value !== null);
  const [low, high] = [Math.min(0, ...known), Math.max(0, ...known)];
  const x = (index) => left + 16 + (index * (width - left - 36)) / Math.max(counts.length - 1, 1);
  const y = (value) => bottom - ((value - low) / (high - low || 1)) * (bottom - top);
  const grid = [low, (low + high) / 2, high].flatMap((value) => [
    svg("path", { d: `M${left} ${y(value)}H${width}`, stroke: "#e6e6e6" }),
    svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, Number(value.toPrecision(3))),
  ]);
  const points = counts.map((count, index) => ({ count, index, value: values[index] })).filter((p) => p.value !== null);
  const line = points.map(({ index, value }, i) => `${i ? "L" : "M"}${x(index)} ${y(value)}`).join("");
  fillSvg("elbow", width, height, [
    ...grid,
    svg("path", { d: line, stroke: "#0072b2", "stroke-width": 1.6 }),
    ...points.map(({ count, index, value }) => {
      const look = count === k ? { r: 7, fill: "#d55e00" } : { r: 4, fill: "#0072b2" };
      const target = { "data-k": count, stroke: "transparent", "stroke-width": 14 };
      return svg("circle", { cx: x(index), cy: y(value), ...look, ...target }, svg("title", {}, `${title}: ${value.toPrecision(4)}`));
    }),
    ...counts.map((count, index) => svg("text", { x: x(index), y: bottom + 20, "text-anchor": "middle" }, count)),
    svg("text", { x: (left + width) / 2, y: height - 3, "text-anchor": "middle" }, "Number of clusters"),
  ]);
}
