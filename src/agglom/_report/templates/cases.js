// Reads cases off the tree. A "place" is a position in the leaf order, where every cluster is one run;
// `between[place]` is the stage that joins that place to the next.

async function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const data = await unpacked(byId("payload").textContent);
const clusterColour = (cluster) => (cluster < 0 ? "#666" : data.colours[cluster % data.colours.length]);

// For each input row, the tip of the dendrogram that holds it; -1 if it was left out.
const tipOfRow = new Int32Array(data.names.length).fill(-1);
const firstRowOfTip = [];
let placed = 0;
data.sizes.forEach((size, tip) => {
  firstRowOfTip.push(data.order[placed]);
  for (const row of data.order.slice(placed, (placed += size))) tipOfRow[row] = tip;
});

const clusterOfRow = (row, k) => data.cuts[k].clusters[tipOfRow[row]];

function membersAt(k) {
  const members = Array.from({ length: k }, () => []);
  for (let row = 0; row < data.names.length; row++) members[clusterOfRow(row, k)]?.push(row);
  return members;
}

// A run grows across the earlier of its two borders, and takes everything that was joined before then.
function pathOf(row) {
  const border = (place) => data.between[place] ?? Infinity;
  const steps = [];
  let first = data.order.indexOf(row);
  let last = first;
  while (last - first + 1 < data.order.length) {
    const stage = Math.min(border(first - 1), border(last));
    const [oldFirst, oldLast] = [first, last];
    while (border(first - 1) <= stage) first--;
    while (border(last) <= stage) last++;
    const [start, stop] = first < oldFirst ? [first, oldFirst] : [oldLast + 1, last + 1];
    steps.push({ stage, start, stop, size: last - first + 1 });
  }
  return steps;
}

function casesAloneAfter(stage) {
  const isOpen = (place) => (data.between[place] ?? Infinity) > stage;
  return data.order.filter((_, place) => isOpen(place - 1) && isOpen(place)).length;
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
let foldedNames;

// The rows whose names hold the query, the best matches first.
function matchingRows(query, most) {
  foldedNames ??= data.names.map(folded);
  const wanted = folded(query.trim());
  const ranks = [[], [], [], []];
  foldedNames.forEach((name, row) => {
    if (!wanted || !name.includes(wanted)) return;
    const rank = [data.names[row] === query, name === wanted, name.startsWith(wanted), true].indexOf(true);
    if (ranks[rank].length < most) ranks[rank].push(row);
  });
  return ranks.flat().slice(0, most);
}

function membershipsCsv(counts) {
  // The apostrophe stops a spreadsheet from running a label as a formula.
  const quoted = (name) => `"${(/^\s*[=+\-@＝＋－＠]/.test(name) ? "'" : "") + name.replaceAll('"', '""')}"`;
  const lines = data.names.map((name, row) => [quoted(name), ...counts.map((k) => clusterOfRow(row, k) + 1 || "")]);
  return `\ufeff${[["case", ...counts.map((k) => `k${k}`)], ...lines].join("\n")}\n`;
}
