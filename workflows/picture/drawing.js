
// Lays out the visible part of a graph with dagre, and draws it. Text only ever becomes text nodes.

const MARGIN = 14;
const TITLE_HEIGHT = 15;
const LINE_HEIGHT = 15;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 12px ${getComputedStyle(document.body).fontFamily}`;

const abridged = (text, most = 40) =>
  text.length <= most ? text : `${text.slice(0, most / 2)}…${text.slice(1 - most / 2)}`;

// For each kind among `marks`, one of them and their number.
function tally(marks) {
  const kinds = new Map();
  for (const mark of new Set(marks)) {
    if (!kinds.has(mark.kind)) kinds.set(mark.kind, { mark, count: 0 });
    kinds.get(mark.kind).count++;
  }
  return [...kinds.values()];
}

// The operator, unless the label says it already, and the result's type.
function noteOf({ label, op, type }) {
  const said = label.split("@")[0] === op.split(".").at(-1);
  return abridged(`${said ? "" : abridged(op, 32)} ${type}`.trim(), 56);
}

// Each line is a list of [text, class].
function linesOf(item) {
  const kinds = tally((item.nodes ?? [item]).flatMap((node) => node.marks));
  const tags = kinds.slice(0, 3).map(({ mark, count }, index) => [
    `${index > 0 ? " · " : ""}${count > 1 ? `${count} ` : ""}${mark.kind}`,
    `tally colour${mark.colour}`,
  ]);
  if (kinds.length > 3) tags.push([" …", "note"]);
  const note = isModule(item) ? `${item.nodes.length} calls` : noteOf(item);
  const name = `${isModule(item) ? "▸ " : ""}${abridged(item.label)}`;
  return [[[name, "name"]], note ? [[note, "note"]] : [], tags].filter((line) => line.length > 0);
}

function edgesBetween(boxes, nodes, shapes) {
  const boxOf = new Map(boxes.flatMap((box) => (box.nodes ?? [box]).map((node) => [node, box])));
  const edges = new Map();
  for (const node of nodes) {
    for (const source of node.reads) {
      const [v, w] = [nodes[source], node].map((end) => shapes.get(boxOf.get(end)).v);
      if (v !== w) edges.set(`${v} ${w}`, { v, w });
    }
  }
  return [...edges.values()];
}

// Returns the centre and the size of each item, the edges' points, and the size of the whole.
function arrange({ boxes, frames }, nodes) {
  const shapes = new Map();
  for (const item of [...frames, ...boxes]) {
    shapes.set(item, { v: `n${shapes.size}`, parent: shapes.get(item.parent)?.v, width: 0, height: 0 });
  }
  for (const box of boxes) {
    const lines = linesOf(box);
    const widths = lines.map((line) => ruler.measureText(line.map(([text]) => text).join("")).width);
    const size = { width: Math.max(70, ...widths) + 16, height: lines.length * LINE_HEIGHT + 10 };
    Object.assign(shapes.get(box), { lines, ...size });
  }
  const edges = edgesBetween(boxes, nodes, shapes);
  const whole = {};
  layout([...shapes.values()], edges, { nodesep: 24, edgesep: 16, ranksep: 30 }, whole);
  return { shapes, edges, width: whole.width + 2 * MARGIN, height: whole.height + 2 * MARGIN };
}

// Curves through the middles of the segments, so that it stays close to them.
function curve(points) {
  const at = ({ x, y }) => `${x.toFixed(1)},${y.toFixed(1)}`;
  const bends = points.slice(1, -1).map((point, index) => {
    const next = points[index + 2];
    return `Q${at(point)} ${at({ x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 })}`;
  });
  return `M${at(points[0])}${bends.join("")}L${at(points.at(-1))}`;
}

function button(item, className, press, ...children) {
  const attributes = { class: className, role: "button", tabindex: 0, "data-name": item.name };
  const element = svg("g", attributes, svg("title", {}, item.name), ...children);
  element.onclick = () => press(item);
  element.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    press(item);
  };
  item.element = element;
  return element;
}

const corner = ({ x, y, width, height }) => `translate(${x - width / 2},${y - height / 2})`;

function drawBox(item, shape, press) {
  const { width, height, lines } = shape;
  const [mark] = item.marks ?? [];
  const kind = isModule(item) ? "module" : item.end ? "end" : "call";
  const texts = lines.map((line, index) =>
    svg("text", { x: width / 2, y: 1 + (index + 1) * LINE_HEIGHT },
      line.map(([text, className]) => svg("tspan", { class: className }, text))));
  const box = button(item, `box ${kind}${mark ? ` marked colour${mark.colour}` : ""}`, press,
    svg("rect", { width, height, rx: 6 }), ...texts);
  box.setAttribute("transform", corner(shape));
  return box;
}

function drawFrame(item, shape, press) {
  const { width, height } = shape;
  const label = abridged(item.label, 2 * Math.floor(Math.max(width - 24, 30) / 14));
  return svg("g", { class: "frame", transform: corner(shape) },
    svg("rect", { width, height, rx: 8 }),
    button(item, "title", press,
      svg("rect", { width, height: TITLE_HEIGHT, rx: 8 }),
      svg("text", { x: 7, y: 11 }, `▾ ${label}`)));
}

// `press` is called with an item. Each item learns its `element`.
function drawGraph(visible, nodes, press) {
  const { shapes, edges, width, height } = arrange(visible, nodes);
  const arrow = svg("marker",
    { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" },
    svg("path", { d: "M0,0L8,4L0,8z" }));
  return svg("svg", { viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}` },
    arrow,
    visible.frames.map((item) => drawFrame(item, shapes.get(item), press)),
    edges.map(({ points }) => svg("path", { class: "edge", d: curve(points), "marker-end": "url(#arrow)" })),
    visible.boxes.map((item) => drawBox(item, shapes.get(item), press)));
}
