
// Places the items of a module with dagre. An open module is laid out by itself first, and is one
// large box to its parent: laying out a deep tree at once takes dagre minutes for a language model.
// A value crosses a module's frame at a port, on the top edge on its way in and else at the bottom.

const PADDING = { top: 34, bottom: 22, side: 14 };
const MOST_BRANCHES = 5;

// The item of `module` that is or holds `node`; undefined if the node is outside.
function itemOf(node, module) {
  let item = node;
  while (item && item.parent !== module) item = item.parent;
  return item;
}

// The graph that dagre is given for one module. A vertex is a shape, with a size and a centre.
class Sketch {
  shapes = [];
  edges = new Map();
  routes = []; // What to draw: an edge, with the ports that it starts or ends at.

  add(shape = {}) {
    this.shapes.push(Object.assign(shape, { v: `n${this.shapes.length}` }));
    shape.width ??= 0;
    shape.height ??= 0;
    return shape;
  }

  edge(from, to, weight = 1) {
    const key = `${from.v} ${to.v}`;
    if (!this.edges.has(key)) this.edges.set(key, { v: from.v, w: to.v, weight });
    return this.edges.get(key);
  }

  // An end is a shape, and for an open module the port of it.
  connect(from, to, weight) {
    this.routes.push({ from, to, edge: this.edge(from.shape, to.shape, weight) });
  }

  // A value that many items read, as every layer does a mask, runs past them as one line.
  branch(from, ends) {
    if (ends.length <= MOST_BRANCHES) return ends.forEach((to) => this.connect(from, to));
    for (const to of ends) {
      const junction = { shape: this.add() };
      this.connect(from, junction);
      this.connect(junction, to, 4);
      from = junction;
    }
  }
}

function ensure(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

// Returns the ports, each by the node whose value crosses there.
function wire(module, shapes, sketch) {
  const ports = { inlets: new Map(), outlets: new Map() };
  const fans = new Map();
  const link = (from, to) => {
    const fan = ensure(fans, from.port ?? from.shape, () => ({ from, ends: new Map() }));
    fan.ends.set(to.port ?? to.shape, to);
  };
  const end = (item, side, node) => {
    const shape = item ? shapes.get(item) : ensure(ports[side], node, () => sketch.add());
    const inner = side === "inlets" ? shape.outlets : shape.inlets;
    return { shape, port: inner?.get(node) };
  };
  for (const node of module.nodes) {
    const item = itemOf(node, module);
    for (const source of node.sources) {
      const maker = itemOf(source, module);
      if (maker !== item) link(end(maker, "inlets", source), end(item, "outlets", source));
    }
    if (node.readers.some((reader) => !itemOf(reader, module))) {
      link(end(item, "inlets", node), end(undefined, "outlets", node));
    }
  }
  for (const { from, ends } of fans.values()) sketch.branch(from, [...ends.values()]);
  return ports;
}

function pointsOf({ from, to, edge }) {
  const at = ({ shape, port }, otherwise) => {
    if (port) return { x: shape.x - shape.width / 2 + port.x, y: shape.y - shape.height / 2 + port.y };
    return shape.item ? otherwise : shape;
  };
  return [at(from, edge.points[0]), ...edge.points.slice(1, -1), at(to, edge.points.at(-1))];
}

const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const greatest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);

// Returns the module's shape, whose corner is the origin of its `items`, `lines` and ports.
// `measure` gives the shape of a closed item.
function arrange(module, open, measure) {
  const sketch = new Sketch();
  const shapes = new Map(module.items.map((item) => {
    const shape = isModule(item) && open.has(item.key) ? arrange(item, open, measure) : measure(item);
    return [item, sketch.add({ ...shape, item })];
  }));
  const { inlets, outlets } = wire(module, shapes, sketch);
  // Heavy edges to two unseen vertices hold the ports above and below all else.
  const [above, below] = [inlets, outlets].map((ports) => ports.size > 0 && sketch.add());
  for (const port of inlets.values()) sketch.edge(above, port, sketch.routes.length * 4);
  for (const port of outlets.values()) sketch.edge(port, below, sketch.routes.length * 4);
  layout(sketch.shapes, [...sketch.edges.values()], { nodesep: 20, edgesep: 12, ranksep: 28 }, {});

  const items = [...shapes.values()];
  const top = least(items.map(({ y, height }) => y - height / 2)) - PADDING.top;
  const bottom = greatest(items.map(({ y, height }) => y + height / 2)) + PADDING.bottom;
  for (const port of inlets.values()) port.y = top;
  for (const port of outlets.values()) port.y = bottom;
  const lines = sketch.routes.map((route) => ({
    points: pointsOf(route).map(({ x, y }) => ({ x, y: Math.min(Math.max(y, top), bottom) })),
    arrow: route.to.shape.item !== undefined && !route.to.port,
  }));
  const points = lines.flatMap((line) => line.points);
  const xs = [...items.flatMap(({ x, width }) => [x - width / 2, x + width / 2]), ...points.map(({ x }) => x)];
  const left = least(xs) - PADDING.side;
  for (const each of [...items, ...points, ...inlets.values(), ...outlets.values()]) {
    each.x -= left;
    each.y -= top;
  }
  return { width: greatest(xs) + PADDING.side - left, height: bottom - top, items, lines, inlets, outlets };
}
