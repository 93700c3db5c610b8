
// Draws the pinned nodes and the paths to them, and folds the rest. Each node comes after its parent.

const { nodes, outwards } = JSON.parse(document.getElementById("data").textContent);
const origin = { children: [] }; // The parent of the roots. It is never drawn.
for (const node of nodes) {
  node.children = [];
  node.parent = nodes[node.parent] ?? origin;
  node.parent.children.push(node);
  node.root = node.parent.root ?? node;
}
// A node holds the facts of the edge from its parent. Its other edges are in `also`, each with a parent of its own.
for (const node of nodes) {
  node.also = (node.also ?? []).map((edge) => ({ ...edge, parent: nodes[edge.parent] }));
  for (const { parent } of node.also) (parent.alsoFeeds ??= []).push(node);
}

const BOX = { width: 178, height: 44, across: 216, down: 54, margin: 24, pill: 104 };
const byId = (id) => document.getElementById(id);
const figure = (count) => count.toLocaleString("en-US");
const tone = (node) => node.status.replace(" ", "-");

// Users' text only ever goes in through append(), as text.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("graph").namespaceURI, tag), attributes, children);

// What is drawn at first: all of a small graph, else the head of the list and a few nodes of the nearest levels.
function firstPins(listed) {
  if (nodes.length <= 24 && nodes.every((node) => node.depth <= 6)) return new Set(nodes);
  const ROWS = 10;
  let level = origin.children.slice(0, ROWS - 1);
  const pins = new Set([...level, ...listed.slice(0, 3)]);
  let rows = level.length;
  for (let step = 0; step < 3; step++) {
    const share = Math.floor((ROWS - rows) / level.length); // The further rows that each node may take.
    level = level.flatMap(({ children }) => {
      rows += Math.min(Math.max(children.length - 1, 0), share);
      return children.length <= share + 1 ? children : children.slice(0, share); // A fold takes a row too.
    });
    for (const node of level) pins.add(node);
  }
  return pins;
}

// The first few matches at or below these nodes, the nearest first.
function nearestMatches(starts, matches) {
  const found = [];
  const queue = [...starts];
  for (const node of queue) {
    if (matches.has(node) && found.push(node) === 8) break;
    for (const child of node.children) queue.push(child);
  }
  return found;
}

// A tree of boxes: one for each node drawn, one for each long bare path, one for each node's undrawn matches.
function boxTree(pins, matches) {
  const weights = new Map();
  for (const node of nodes.toReversed()) {
    weights.set(node, (weights.get(node) ?? 0) + (matches.has(node) ? 1 : 0));
    weights.set(node.parent, (weights.get(node.parent) ?? 0) + weights.get(node));
  }
  const drawn = new Set([origin]);
  for (let node of pins) for (; !drawn.has(node); node = node.parent) drawn.add(node);
  const below = (node) => node.children.filter((child) => drawn.has(child));

  function boxOf(node) {
    const bare = [];
    let end = node;
    for (; end.parent && end.parent !== origin && !pins.has(end) && below(end).length === 1; [end] = below(end)) {
      bare.push(end);
    }
    if (bare.length > 2) return { text: `${figure(bare.length)} steps`, holds: bare.slice(-4), boxes: [boxOf(end)] };
    const boxes = below(node).map(boxOf);
    const folded = node.children.filter((child) => !drawn.has(child) && weights.get(child));
    const count = folded.reduce((sum, child) => sum + weights.get(child), 0);
    if (count) boxes.push({ text: `+${figure(count)} more`, holds: nearestMatches(folded, matches), boxes: [] });
    return { node, boxes };
  }
  return boxOf(origin);
}

// A selected node is drawn with the far ends of its other edges.
function withNeighbours(node) {
  return node ? [node, ...node.also.slice(0, 8).map(({ parent }) => parent), ...(node.alsoFeeds ?? []).slice(0, 8)] : [];
}

function drawGraph({ pins, matches, selected, onSelect, onUnfold }) {
  const all = [];
  let rows = 0;
  (function place(box, column) {
    for (const child of box.boxes) place(child, column + 1);
    box.x = BOX.margin + column * BOX.across;
    box.y = box.boxes.length ? (box.boxes[0].y + box.boxes.at(-1).y) / 2 : BOX.margin + rows++ * BOX.down;
    box.width = box.node ? BOX.width : BOX.pill;
    if (column >= 0) all.push(box);
  })(boxTree(new Set([...pins, ...withNeighbours(selected)]), matches), -1);
  all.sort((a, b) => a.x - b.x || a.y - b.y);

  const path = new Set();
  for (let node = selected; node; node = node.parent) path.add(node);
  const lit = (box) => path.has(box.node ?? box.boxes[0]?.node);
  const boxOf = new Map(all.map((box) => [box.node, box]));
  const edges = all.flatMap((box) => [
    ...box.boxes.map((child) => edge(box, child, lit(child) ? "lit" : child.node ? "" : "faint")),
    ...(box.node?.also ?? [])
      .filter(({ parent }) => boxOf.has(parent))
      .map(({ parent, aside }) => edge(boxOf.get(parent), box, aside ? "faint" : "")),
  ]);
  byId("edges").replaceChildren(...edges.sort((a, b) => a.matches(".lit") - b.matches(".lit")));

  const labels = boxLabels(all.flatMap((box) => box.node ?? []), BOX.width - 26);
  const shapes = all.map((box) => {
    const shape = box.node ? nodeShape(box.node, labels(box.node), matches, selected) : foldShape(box.text);
    shape.node = box.node;
    shape.onclick = () => (box.node ? onSelect(box.node) : onUnfold(box.holds));
    return fill(shape, { transform: `translate(${box.x} ${box.y})`, role: "button", tabindex: 0 }, []);
  });
  byId("boxes").replaceChildren(...shapes);
  const width = Math.max(0, ...all.map((box) => box.x + box.width)) + BOX.margin;
  fill(byId("graph"), { width, height: rows * BOX.down - (BOX.down - BOX.height) + 2 * BOX.margin }, []);
}

function edge(from, to, kind) {
  const [x1, y1, x2, y2] = [from.x + from.width, from.y + BOX.height / 2, to.x, to.y + BOX.height / 2];
  const onward = `h${outwards ? 2 : 8}C${x1 + 24} ${y1} ${x2 - 24} ${y2} ${x2 - (outwards ? 8 : 2)} ${y2}H${x2}`;
  // A link to a node that is no further out loops round on the right, where no box hides it.
  const back = `C${x1 + 30} ${y1 - 10} ${x1 + 30} ${y2 + 14} ${x2 + to.width} ${y2 + 10}`;
  const d = `M${x1} ${y1}${x2 > x1 ? onward : back}`;
  return svg("path", { d, class: kind, [outwards ? "marker-end" : "marker-start"]: "url(#arrow)" });
}

function nodeShape(node, [own, rest], matches, selected) {
  const muted = node.parent !== origin && !matches.has(node);
  return svg(
    "g",
    {
      class: `box ${tone(node)}${muted ? " muted" : ""}`,
      "aria-label": `${fullName(node)}, ${node.status}`,
      "aria-pressed": node === selected,
    },
    svg("title", {}, `${fullName(node)}, ${node.status}`),
    svg("rect", { width: BOX.width, height: BOX.height, rx: 8 }),
    svg("text", { x: 13, y: 19, class: "own" }, own),
    svg("text", { x: 13, y: 35, class: "rest" }, rest),
  );
}

function foldShape(text) {
  return svg(
    "g",
    { class: "fold" },
    svg("rect", { y: BOX.height / 2 - 13, width: BOX.pill, height: 26, rx: 13 }),
    svg("text", { x: BOX.pill / 2, y: BOX.height / 2 + 4 }, text),
  );
}
