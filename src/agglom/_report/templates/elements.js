// Builds the page's elements. Labels enter only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function filled(element, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.replaceChildren(...children);
  return element;
}

const html = (tag, ...rest) => filled(document.createElement(tag), ...rest);
const svg = (tag, ...rest) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

function fillSvg(id, width, height, parts) {
  filled(byId(id), { width, height, viewBox: `0 0 ${width} ${height}` }, ...parts);
}

function fillTable(id, headings, rows) {
  const body = html("tbody", {}, ...rows.map((cells) => html("tr", {}, ...cells)));
  filled(byId(id), {}, html("thead", {}, html("tr", {}, ...headings)), body);
}

function widestText(texts) {
  const context = document.createElement("canvas").getContext("2d");
  context.font = "bold 12px system-ui, sans-serif";
  return Math.max(0, ...texts.map((text) => context.measureText(text).width));
}

// White at 0, and full red or blue at three standard deviations.
function heatColour(z) {
  if (z === null) return "#999";
  const strength = Math.min(Math.abs(z) / 3, 1);
  return `rgb(${(z > 0 ? [214, 72, 58] : [54, 125, 190]).map((end) => Math.round(255 + (end - 255) * strength))})`;
}
