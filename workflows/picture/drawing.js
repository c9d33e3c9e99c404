
// Draws the visible part of a graph. Text only ever becomes text nodes.

const TITLE_HEIGHT = 20;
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

function measure(item) {
  const texts = linesOf(item);
  const widths = texts.map((line) => ruler.measureText(line.map(([text]) => text).join("")).width);
  return { texts, width: Math.max(70, ...widths) + 16, height: texts.length * LINE_HEIGHT + 10 };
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

function drawBox(shape, press) {
  const { item, width, height } = shape;
  const [mark] = item.marks ?? [];
  const kind = isModule(item) ? "module" : item.end ? "end" : "call";
  const texts = shape.texts.map((line, index) =>
    svg("text", { x: width / 2, y: 1 + (index + 1) * LINE_HEIGHT },
      line.map(([text, className]) => svg("tspan", { class: className }, text))));
  const box = button(item, `box ${kind}${mark ? ` marked colour${mark.colour}` : ""}`, press,
    svg("rect", { width, height, rx: 6 }), ...texts);
  box.setAttribute("transform", corner(shape));
  return box;
}

function drawFrame(shape, press) {
  const { item, width, height } = shape;
  const label = abridged(item.label, 2 * Math.floor(Math.max(width - 24, 30) / 14));
  return svg("g", { class: "frame", transform: corner(shape) },
    svg("rect", { width, height, rx: 8 }),
    drawContents(shape, press),
    button(item, "title", press,
      svg("rect", { width, height: TITLE_HEIGHT, rx: 8 }),
      svg("text", { x: 7, y: 14 }, `▾ ${label}`)));
}

const drawContents = ({ lines, items }, press) => [
  ...lines.map(({ points, arrow }) => svg("path", { class: arrow ? "edge arrow" : "edge", d: curve(points) })),
  ...items.map((shape) => (shape.items ? drawFrame(shape, press) : drawBox(shape, press))),
];

// `press` is called with an item. Each item learns its `element`.
function drawGraph(root, open, press) {
  const whole = arrange(root, open, measure);
  const arrow = svg("marker",
    { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" },
    svg("path", { d: "M0,0L8,4L0,8z" }));
  return svg("svg", { viewBox: `0 0 ${whole.width} ${whole.height}` }, arrow, drawContents(whole, press));
}
