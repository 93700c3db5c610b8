"use strict";
// How a name is shortened to fit a box, and how it is compared with a search.

const fullName = (node) => (node.column ? `${node.name} (column ${node.column})` : node.name);

// The last part of a name, such as the table's, and the rest.
function nameParts(node) {
  const task = /^reader:dag\.([^/]+)\/(.+)$/.exec(node.name);
  const inDatabase = /^custom:([a-z\d+]+:\/\/.*)[/.]([^/.]+)$/.exec(node.name);
  const dotted = /^(reader|custom):/.test(node.name) ? null : /^(.*)\.(`[^`]+`|[^.`]+)$/.exec(node.name);
  const [, rest, own] = task ?? inDatabase ?? dotted ?? /^([^:]*):(.+)$/.exec(node.name) ?? [null, "", node.name];
  if (node.column) return [node.column, node.name.replace(/^bigquery:/, "")];
  const place = [node.verdict, rest.replace(/^bigquery:/, ""), node.kind].filter(Boolean);
  return [node.label ?? own.replace(/^`(.*)`$/, "$1"), [...new Set(place)].join(" · ")];
}

// Returns a function from each of these nodes to its two lines of text.
function boxLabels(drawn, width) {
  const parts = drawn.map(nameParts);
  const lines = ["600 13px", "11px"].map((font, line) => {
    ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
    return distinctLabels([...new Set(parts.map((part) => part[line]))], width);
  });
  return (node) => nameParts(node).map((text, line) => lines[line].get(text));
}

// Maps each text to a short label. Texts that would get the same label keep only the words in which they differ.
function distinctLabels(texts, width) {
  const words = (text) => text.match(/[A-Z]?[a-z]{1,12}|\d+|[^_./ ]/gu) ?? [];
  const alike = Map.groupBy(texts, (text) => fitted(text, width));
  return new Map(
    [...alike].flatMap(([label, group]) => {
      if (group.length === 1) return [[group[0], label]];
      const shared = group.map(words).reduce((some, next) => some.filter((word) => next.includes(word)));
      const own = group.map((text) => words(text).filter((word) => !shared.includes(word)));
      const labels = own.map((kept) => fitted([group[0].slice(0, 4), ...kept, group[0].slice(-4)].join("…"), width));
      const numbered = (index) => fitted(`${index + 1}: ${group[index]}`, width);
      return group.map((text, index) => [text, new Set(labels).size === group.length ? labels[index] : numbered(index)]);
    }),
  );
}

const ruler = document.createElement("canvas").getContext("2d");
function fitted(text, width) {
  const letters = [...text];
  for (let kept = Math.min(letters.length, 48); ; kept--) {
    const tail = Math.floor(kept / 3);
    const end = letters.slice(letters.length - tail);
    const shown = kept === letters.length ? text : [...letters.slice(0, kept - tail), "…", ...end].join("");
    if (kept < 5 || ruler.measureText(shown).width <= width) return shown;
  }
}

// Reduces every spelling of a name to the same dotted text: gs://bucket/a.csv and gcs:bucket.`a.csv` both end in
// bucket.a.csv. It drops a URI's scheme and user, quotes, a port and a partition decorator.
function searchKey(text) {
  return text
    .toLowerCase()
    .replace(/[`"']/g, "")
    .replace(/(^|\s|custom:)[a-z][a-z0-9+.-]*:\/\/(?:[^/@\s]*@)?/g, "$1")
    .replace(/:\d+(?=[./])|\$\d+(?=\s|$)/g, "")
    .replace(/[/:.]+/g, ".")
    .replace(/^\.|\.$/g, "");
}

// 0 if the search is the node's whole name, 1 if it is the end of it, such as dataset.table, and otherwise 2.
function closeness(node, key) {
  const name = searchKey(node.name);
  if (name === key || name.slice(name.indexOf(".") + 1) === key || searchKey(node.label ?? "") === key) return 0;
  return name.endsWith(`.${key}`) ? 1 : 2;
}
