
// Keeps the filters, the graph, the list and the details of the selected node in step.

const PAGE = 50;
const LONGEST_PATH = 8;
const ORDER = { certain: 0, possible: 1, "set aside": 3 };
const isRoot = (node) => node.status === "target" || (node.status === "field" && node.children.length > 0);
const listed = nodes
  .filter((node) => !isRoot(node))
  .sort((a, b) => (ORDER[a.status] ?? 2) - (ORDER[b.status] ?? 2) || a.depth - b.depth);
const onEveryEdge = (node, fact) => [node, ...node.also].flatMap((edge) => edge[fact] ?? []);
const distinct = (values) => [...new Set(values ?? [])];
const view = { onSelect: select, onUnfold: unfold };

const FILTERS = {
  status: (node) => (["node", "field"].includes(node.status) ? [] : [node.status]),
  columns: (node) => onEveryEdge(node, "columns"),
  dependencies: (node) => onEveryEdge(node, "dependencies"),
  evidence: (node) => onEveryEdge(node, "evidence"),
};
const pill = (node) => html("span", { class: `pill ${tone(node)}` }, node.status);
const COLUMNS = Object.entries({
  Status: (node) => FILTERS.status(node).length && pill(node),
  Field: (node) => node.root.status === "field" && node.root.column,
  Depth: (node) => node.depth && figure(node.depth),
  Evidence: (node) => node.evidence?.join(", "),
  Dependency: (node) => !node.evidence && distinct(node.dependencies).join(", "),
  Owners: (node) => node.owners?.join(", "),
  "Last seen": (node) => node.seen,
}).filter(([, cell]) => listed.some(cell));

function searchText(node) {
  const facts = [node.label, node.kind, node.note, node.owners, node.location];
  facts.push(...onEveryEdge(node, "processes"), ...onEveryEdge(node, "columns"));
  return (node.text ??= searchKey([fullName(node), ...facts].join(" ")));
}

function applyFilters() {
  const key = searchKey(byId("search").value.trim());
  const words = key.split(/\s+/).filter(Boolean);
  const depth = Number(byId("depth").value) || Infinity;
  const chosen = Object.entries(FILTERS)
    .map(([id, values]) => [byId(id).value, values])
    .filter(([value]) => value);
  // A search also finds the targets, which the list otherwise leaves out.
  view.found = (key ? [...listed, ...nodes.filter(isRoot)] : listed).filter(
    (node) =>
      node.depth <= depth &&
      words.every((word) => searchText(node).includes(word)) &&
      chosen.every(([value, values]) => values(node).includes(value)),
  );
  if (key) view.found = [0, 1, 2].flatMap((rank) => view.found.filter((node) => closeness(node, key) === rank));
  view.matches = new Set(view.found);
  view.filtered = Boolean(key) || view.found.length < listed.length;
  view.pins = view.filtered ? new Set(view.found.slice(0, 8)) : firstPins(listed);
  byId("rows").replaceChildren();
  showMore();
  select(!key && view.matches.has(view.selected) ? view.selected : (view.found[0] ?? (view.filtered ? null : nodes[0])));
}

function showMore() {
  const rows = byId("rows");
  for (const node of view.found.slice(rows.children.length, rows.children.length + PAGE)) {
    const cells = COLUMNS.map(([, cell]) => html("td", {}, cell(node) || ""));
    const name = html("button", { type: "button" }, fullName(node));
    const row = html("tr", {}, html("th", { scope: "row" }, name), ...cells);
    row.node = node;
    row.onclick = () => select(node);
    rows.append(row);
  }
  const [shown, found] = [rows.children.length, view.found.length];
  const count = `Showing ${figure(shown)} of ${figure(found)}${view.filtered ? " that match" : ""}`;
  const unfetched = byId("search").value ? listed.filter((node) => node.unfetched).length : 0;
  const caveat = unfetched ? ` Processes were not fetched for ${figure(unfetched)} of these nodes, so they cannot be searched by DAG.` : "";
  byId("count").textContent = found ? count : `Nothing matches.${caveat}`;
  byId("more").hidden = shown === found;
  byId("canvas").hidden = byId("details").hidden = view.filtered && !found;
  byId("list").hidden = !view.filtered && !found;
}

function select(node) {
  view.selected = node;
  for (const row of byId("rows").children) row.classList.toggle("selected", row.node === node);
  if (node) showDetails(node);
  redraw(node);
}

function unfold(held) {
  for (const node of held) view.pins.add(node);
  redraw(held[0]);
}

// Drawing replaces every shape, so the focus is handed on. Only the graph scrolls, never the page.
function redraw(wanted) {
  const canvas = byId("canvas");
  const hadFocus = canvas.contains(document.activeElement);
  drawGraph(view);
  const shape = wanted && [...byId("boxes").children].find((shape) => shape.node === wanted);
  if (!shape) return;
  if (hadFocus) shape.focus({ preventScroll: true });
  const [inner, outer] = [shape.getBoundingClientRect(), canvas.getBoundingClientRect()];
  const beyond = (start, end) =>
    Math.min(0, inner[start] - outer[start] - BOX.margin) + Math.max(0, inner[end] - outer[end] + BOX.margin);
  canvas.scrollBy(beyond("left", "right"), beyond("top", "bottom"));
}

function showDetails(node) {
  const path = [];
  for (let step = node; step !== origin; step = step.parent) path.push(step);
  path.reverse();
  const steps = path.length > LONGEST_PATH ? [...path.slice(0, 2), null, ...path.slice(-4)] : path;
  const link = (step) => {
    if (!step) return `${figure(path.length - 6)} more steps`;
    const button = html("button", { type: "button" }, fullName(step));
    button.onclick = () => {
      select(step);
      byId("details").querySelector("h2").focus({ preventScroll: true });
    };
    return button;
  };
  const list = (items, kind = "") =>
    items.length && html("ul", { class: kind }, ...items.slice(0, 1000).map((item) => html("li", {}, item)));
  const otherEdge = (edge) => {
    const about = [edge.aside && "set aside", edge.processes?.join("; "), edge.uses?.join(", "), edge.seen];
    return html("div", {}, link(edge.parent), html("p", {}, about.filter(Boolean).join(" · ")));
  };
  const notFetched = node.unfetched && "Not fetched";
  const facts = Object.entries({
    Verdict: node.verdict,
    Why: node.note ?? (node.status === "field" && !node.children.length && "No source is known."),
    Owners: node.owners?.join(", "),
    "Defined in": node.location,
    Path: list(steps.map(link), "path"),
    Processes: list(node.processes ?? []) || notFetched,
    Columns: list(node.uses ?? []),
    Dependency: !node.uses && distinct(node.dependencies).join(", "),
    Evidence: node.evidence?.join(", "),
    Use: node.pattern,
    "Last seen": node.seen ?? (notFetched || (node.status === "node" && "Not fetched")),
    "Also reached from": list(node.also.map(otherEdge)),
    "Leads to": list([...node.children, ...(node.alsoFeeds ?? [])].slice(0, 20).map(link)),
  }).filter(([, value]) => value);
  byId("details").replaceChildren(
    html("div", {}, html("h2", { tabindex: -1 }, nameParts(node)[0]), FILTERS.status(node).length ? pill(node) : ""),
    html("dl", {}, ...facts.flatMap(([term, value]) => [html("dt", {}, term), html("dd", {}, value)])),
  );
}

function onKey(event) {
  const { key, target } = event;
  const shape = target.closest("#boxes > g");
  const item = shape ?? target.closest("#rows > tr");
  if (key === "/" && !target.matches("input")) {
    byId("search").focus();
  } else if (shape && (key === "Enter" || key === " ")) {
    shape.onclick();
  } else if (item && (key === "ArrowDown" || key === "ArrowUp")) {
    const next = key === "ArrowDown" ? item.nextElementSibling : item.previousElementSibling;
    (next?.querySelector("button") ?? next)?.focus();
  } else {
    return;
  }
  event.preventDefault();
}

function offer(id, choices) {
  for (const [value, text] of choices) byId(id).append(html("option", { value }, text));
  byId(id).hidden = !choices.length;
}

for (const [id, values] of Object.entries(FILTERS)) {
  offer(id, distinct(listed.flatMap(values)).sort().map((value) => [value, value]));
}
const deepest = listed.reduce((depth, node) => Math.max(depth, node.depth), 0);
const depths = [1, 2, 3, 4, 5, 10, 20, 50, 100, 1000].filter((depth) => depth < deepest);
offer("depth", depths.map((depth) => [depth, depth === 1 ? "Direct only" : `Up to depth ${figure(depth)}`]));
byId("headings").append(...["Name", ...COLUMNS.map(([name]) => name)].map((name) => html("th", { scope: "col" }, name)));
byId("filters").oninput = applyFilters;
byId("more").onclick = showMore;
document.addEventListener("keydown", onKey);
byId("explorer").hidden = false;
applyFilters();
