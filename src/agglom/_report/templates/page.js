// Keeps the page in step with the chosen number of clusters and the followed case.

const MOST_MEMBERS = 200;
const MOST_STEPS = 200;
const counts = Object.keys(data.cuts).map(Number);
const state = { k: data.k, row: null, scale: 0, score: 0 };

const caseButton = (row) =>
  html("button", { class: row === state.row ? "case followed" : "case", "data-row": row }, data.names[row]);

function showMembers(members) {
  const typical = data.cuts[state.k].profile?.typical;
  const cards = members.map((rows, cluster) => {
    const shown = rows.slice(0, MOST_MEMBERS);
    if (rows.indexOf(state.row) >= MOST_MEMBERS) shown.unshift(state.row);
    const hidden = rows.length - shown.length;
    return html(
      "article",
      { style: `border-top-color: ${clusterColour(cluster)}` },
      html("h3", {}, `Cluster ${cluster + 1}: ${counted(rows.length, "case")}`),
      typical && rows.length > 2 ? html("p", { class: "note" }, `Most typical: ${typical[cluster]}`) : "",
      html("ul", {}, ...shown.map((row) => html("li", {}, caseButton(row)))),
      hidden ? html("p", { class: "note" }, `The CSV file has the other ${hidden.toLocaleString("en")}.`) : "",
    );
  });
  filled(byId("members"), {}, ...cards);
}

function showProfiles(members) {
  const { profile } = data.cuts[state.k];
  byId("profiles").hidden = !profile;
  if (!profile) return;
  const named = (name, cells) => [html("th", { class: "text" }, name), ...cells];
  const headings = members.map((_, cluster) =>
    html("th", { style: `border-bottom: 4px solid ${clusterColour(cluster)}` }, `Cluster ${cluster + 1}`),
  );
  const meanCell = (mean, z) => {
    const signed = z === null ? "" : `${z > 0 ? "+" : ""}${z.toFixed(2)}`;
    return html("td", { style: `background: ${heatColour(z)}` }, mean, " ", html("small", {}, signed));
  };
  fillTable("profile", named("", headings), [
    named("Cases", members.map((rows) => html("td", {}, rows.length.toLocaleString("en")))),
    ...data.variables.map((name, v) => named(name, profile.means[v].map((mean, c) => meanCell(mean, profile.z[v][c])))),
    ...data.categories.map((name, v) => named(`${name} (commonest)`, profile.modes[v].map((mode) => html("td", {}, mode)))),
  ]);
}

function showCase() {
  const { row, k } = state;
  byId("case").hidden = row === null || tipOfRow[row] < 0;
  if (row === null) {
    byId("found").textContent = byId("search").value.trim() ? "No case has that name." : "";
    return;
  }
  const name = data.names[row];
  const standing = tipOfRow[row] < 0 ? "Left out" : `In cluster ${clusterOfRow(row, k) + 1} of ${k}`;
  byId("found").textContent = `${standing}: ${name}`;
  if (byId("case").hidden) return;

  const steps = pathOf(row);
  const later = steps.length ? casesAloneAfter(steps[0].stage) : 0;
  byId("case-name").textContent = name;
  byId("case-summary").textContent = steps.length
    ? `It first joins at stage ${steps[0].stage} of ${data.between.length}. ` +
      `${later ? counted(later, "case") : "No case"} ${later > 1 ? "stay" : "stays"} alone longer.` +
      (steps.length > MOST_STEPS ? ` These are the first ${MOST_STEPS} of its ${counted(steps.length, "stage")}.` : "")
    : "";
  const rows = steps.slice(0, MOST_STEPS).map(({ stage, start, stop, size }) => {
    const names = data.order.slice(start, Math.min(stop, start + 4)).map((other) => data.names[other]);
    const more = stop - start - names.length;
    const joins = names.join(", ") + (more ? ` and ${more.toLocaleString("en")} more` : "");
    const figures = [stage, data.order.length - stage, data.heights[stage - 1], size];
    return [...figures.map((figure) => html("td", {}, figure)), html("td", { class: "text" }, joins)];
  });
  const headings = ["Stage", "Clusters left", "Height", "Size"].map((heading) => html("th", {}, heading));
  fillTable("path", [...headings, html("th", { class: "text" }, "Joins")], rows);
}

function show(changes = {}) {
  Object.assign(state, changes);
  const members = membersAt(state.k);
  byId("k").value = counts.indexOf(state.k);
  byId("k").ariaValueText = byId("k-shown").textContent = state.k;
  for (const row of byId("scores").tBodies[0].rows) row.classList.toggle("chosen", Number(row.dataset.k) === state.k);
  showCase();
  drawDendrogram(state);
  showMembers(members);
  showProfiles(members);
  drawElbow(state, counts);
}

function search() {
  const rows = matchingRows(byId("search").value, 12);
  filled(byId("matches"), {}, ...rows.map((row) => html("option", { value: data.names[row] })));
  show({ row: rows[0] ?? null });
}

function download() {
  const href = URL.createObjectURL(new Blob([membershipsCsv(counts.filter((k) => k > 1))], { type: "text/csv" }));
  html("a", { href, download: "memberships.csv" }).click();
}

for (const [name, choices] of Object.entries({ scale: data.scales, score: data.scores })) {
  filled(byId(name), {}, ...choices.map((choice) => html("option", {}, choice.title)));
  byId(name).addEventListener("change", () => show({ [name]: byId(name).selectedIndex }));
}
byId("k").max = counts.length - 1;
byId("k").addEventListener("input", () => show({ k: counts[byId("k").value] }));
byId("search").addEventListener("input", search);
byId("download").addEventListener("click", download);
window.addEventListener("resize", () => drawDendrogram(state));
document.addEventListener("click", ({ target }) => {
  const { k, row } = target.closest("[data-k], [data-row]")?.dataset ?? {};
  if (k) show({ k: Number(k) });
  if (row) {
    byId("search").value = data.names[row];
    show({ row: Number(row) });
  }
});

const isTruncated = data.labels.length < data.order.length;
byId("dendrogram-note").textContent =
  (isTruncated ? `The tree is drawn down to ${data.labels.length} groups of cases. ` : "") +
  (data.variables.length ? `The cells are ${isTruncated ? "their mean " : ""}z-scores: red is high and blue is low.` : "");
if (data.hiddenVariables) {
  byId("profile-note").textContent =
    `These ${data.variables.length} variables differ most across the tree; ${data.hiddenVariables} more are not shown.`;
}
show();
document.body.dataset.ready = "";
