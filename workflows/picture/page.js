
// The page: its panes open and close modules together, and its list leads to the marked nodes.

const BOXES_AT_FIRST = 40;
const MOST_BOXES = 1500;
const MOST_ROWS = 1000;
// A wide graph shrinks to fit its pane, as long as it can be read.
const SMALLEST_FIT = 0.75;
const SCROLL_BAR = 16;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const state = { open: new Set(), chosen: new Set(), zoom: 1, kind: null };

const panes = data.panes.map(({ title, nodes }, index) => {
  for (const node of nodes) {
    Object.assign(node, { marks: [], readers: [], sources: node.reads.map((place) => nodes[place]) });
    for (const source of node.sources) source.readers.push(node);
  }
  for (const mark of data.marks) {
    mark.nodes[index] = mark.nodes[index].map((place) => nodes[place]);
    for (const node of mark.nodes[index]) node.marks.push(mark);
  }
  const view = html("div", { class: "view" });
  byId("panes").append(html("section", {}, html("h2", {}, title), view));
  return { nodes, view, drawn: [], ...moduleTree(nodes) };
});

const countBoxes = (open) =>
  Math.max(0, ...panes.map((pane) => visibleItems(pane.root, open).boxes.length));

// Opens one level of modules after another, as far as `most` boxes allow. Returns whether all fit.
function openLevels(most) {
  state.open = new Set();
  let level = panes.map((pane) => pane.root);
  while ((level = level.flatMap((module) => module.items.filter(isModule))).length > 0) {
    const more = new Set([...state.open, ...level.map((module) => module.key)]);
    if (countBoxes(more) > most) return false;
    state.open = more;
  }
  return true;
}

function draw() {
  byId("notice").textContent = "";
  for (const pane of panes) {
    const visible = visibleItems(pane.root, state.open);
    const items = [...visible.frames, ...visible.boxes];
    if (items.length !== pane.drawn.length || items.some((item, i) => item !== pane.drawn[i])) {
      pane.drawn = items;
      pane.view.replaceChildren(drawGraph(pane.root, state.open, (item) => press(pane, item)));
    }
    const picture = pane.view.firstChild;
    const { width, height } = picture.viewBox.baseVal;
    const fit = (pane.view.offsetWidth - SCROLL_BAR) / width;
    const scale = state.zoom * Math.min(Math.max(fit, SMALLEST_FIT), 1);
    picture.setAttribute("width", width * scale);
    picture.setAttribute("height", height * scale);
    for (const box of visible.boxes) box.element.classList.toggle("chosen", state.chosen.has(box));
  }
}

// Scrolls until the top of `item` is `depth` pixels below that of the pane.
function scrollToItem(pane, item, depth = pane.view.clientHeight / 3) {
  if (!pane.drawn.includes(item)) return;
  const box = item.element.getBoundingClientRect();
  const view = pane.view.getBoundingClientRect();
  pane.view.scrollBy((box.left + box.right - view.left - view.right) / 2, box.top - view.top - depth);
}

const depthOf = (pane, item) =>
  item.element.getBoundingClientRect().top - pane.view.getBoundingClientRect().top;

function toggle(pane, module) {
  const depth = Math.max(depthOf(pane, module), 0);
  if (!state.open.delete(module.key)) state.open.add(module.key);
  draw();
  for (const each of panes) {
    scrollToItem(each, each.modules.find((other) => other.key === module.key), depth);
  }
}

const kindLabel = (mark) => html("span", { class: `kind colour${mark.colour}` }, mark.kind);

function describe(node) {
  byId("detail").hidden = !node;
  if (!node) return;
  byId("detail").replaceChildren(
    html("h2", {}, node.name),
    ...node.marks.map((mark) => html("p", {}, kindLabel(mark), mark.detail)),
    ...(node.inside ? [html("p", { class: "muted" }, `In a subgraph of ${node.inside}`)] : []),
    html("code", {}, node.text),
    ...node.weights.map((weight) => html("code", { class: "muted" }, weight)),
  );
}

// Shows some nodes of each pane. A pane that has none shows where they would be.
function choose(nodesByPane, described, depth) {
  const chosen = nodesByPane.flat();
  state.chosen = new Set(chosen);
  const around = chosen.length > BOXES_AT_FIRST ? nodesByPane.flatMap((nodes) => nodes.slice(0, 1)) : chosen;
  const keys = around.flatMap((node) => [...ancestors(node)].map((module) => module.key));
  state.open = new Set([...state.open, ...keys]);
  if (countBoxes(state.open) > MOST_BOXES) state.open = new Set(keys);
  draw();
  describe(described);
  panes.forEach((pane, index) => {
    const modules = keys.map((key) => pane.drawn.find((item) => item.key === key));
    scrollToItem(pane, nodesByPane[index][0] ?? modules.find(Boolean), depth);
  });
}

// With the node of each other pane that has its name, or else shares a mark with it.
function chooseNode(node, depth) {
  const twins = panes.map((pane, index) => {
    if (pane.nodes.includes(node)) return [node];
    const twin = pane.nodes.find((other) => other.name === node.name && other.op === node.op);
    return twin ? [twin] : (node.marks[0]?.nodes[index] ?? []);
  });
  choose(twins, node, depth);
}

function press(pane, item) {
  if (isModule(item)) toggle(pane, item);
  else chooseNode(item, depthOf(pane, item));
  item.element.focus({ preventScroll: true });
}

function row(label, title, detail, act) {
  const words = title.split(/(?<=\.)/).flatMap((word) => [word, html("wbr", {})]);
  const note = html("small", { class: "muted" }, detail);
  const element = html("button", { type: "button" }, label, words, note);
  element.onclick = () => {
    byId("marks").querySelector("[aria-current]")?.removeAttribute("aria-current");
    element.setAttribute("aria-current", "true");
    act();
  };
  return html("li", {}, element);
}

// A search finds the layers that have no mark too.
function list() {
  const sought = byId("search").value.trim().toLowerCase();
  const has = (...texts) => texts.some((text) => text.toLowerCase().includes(sought));
  const marks = data.marks.filter(
    (mark) => (!state.kind || mark.kind === state.kind) && has(mark.kind, mark.title, mark.detail));
  const listed = new Set(marks.map((mark) => mark.title));
  const nodes = panes.flatMap((pane) => (sought && !state.kind ? pane.nodes : []))
    .filter((node) => has(node.name, node.op) && !listed.has(node.name) && listed.add(node.name));
  const rows = [...marks, ...nodes].slice(0, MOST_ROWS).map((entry) => entry.kind
    ? row(kindLabel(entry), entry.title, entry.detail, () => choose(entry.nodes, entry.nodes.flat()[0]))
    : row("", entry.name, entry.op, () => chooseNode(entry)));
  const more = marks.length + nodes.length - rows.length;
  if (more > 0 || rows.length === 0) {
    const text = more > 0 ? `${more} more; search to find them` : "Nothing to list";
    rows.push(html("li", {}, html("p", { class: "muted" }, text)));
  }
  byId("marks").replaceChildren(...rows);
}

function listKinds() {
  // Each region is a kind of its own, and needs no filter.
  const kinds = tally(data.marks);
  for (const { mark, count } of kinds.filter(({ count }) => count > 1 || kinds.length <= 6)) {
    const label = count > 1 ? `${count} ${mark.kind}` : mark.kind;
    const chip = html("button", { type: "button", class: `colour${mark.colour}` }, label);
    chip.onclick = () => {
      state.kind = state.kind === mark.kind ? null : mark.kind;
      for (const other of byId("kinds").children) {
        other.setAttribute("aria-pressed", other === chip && state.kind !== null);
      }
      list();
    };
    byId("kinds").append(chip);
  }
}

function zoom(factor) {
  const before = state.zoom;
  const middles = panes.map(({ view }) => view.scrollTop + view.clientHeight / 2);
  state.zoom = Math.min(Math.max(before * factor, 0.1), 3);
  draw();
  panes.forEach(({ view }, index) => {
    const top = (middles[index] * state.zoom) / before - view.clientHeight / 2;
    view.scrollTo((view.scrollWidth - view.clientWidth) / 2, top);
  });
}

function showLevels(most) {
  const all = openLevels(most);
  draw();
  for (const pane of panes) scrollToItem(pane, pane.drawn.find((item) => !state.open.has(item.key)));
  return all;
}

document.title = `${data.command} ${data.panes.map((pane) => pane.title).join(" ")}`;
byId("command").textContent = data.command;
byId("summary").textContent = data.summary;
byId("search").oninput = list;
byId("smaller").onclick = () => zoom(0.8);
byId("larger").onclick = () => zoom(1.25);
byId("collapse").onclick = () => showLevels(0);
byId("expand").onclick = () => {
  if (showLevels(MOST_BOXES)) return;
  byId("notice").textContent = "The graph is too large to draw whole; open the rest one module at a time.";
};
listKinds();
list();
showLevels(BOXES_AT_FIRST);
