
// The tree of modules that the names of a graph's layers imply. An item is a node or a module.

const DEEPEST = 12;
const MOST_ITEMS = 100;

const isModule = (item) => item.items !== undefined;
const newModule = (key, name) => ({ key, name, items: [] });

function* ancestors(item) {
  for (let module = item.parent; module.parent; module = module.parent) yield module;
}

// A long run of calls without modules is cut into parts, which open and close as modules do.
function cutIntoParts(module) {
  const { items } = module;
  if (items.length <= MOST_ITEMS * 1.5) return;
  const length = Math.max(MOST_ITEMS, Math.ceil(items.length / MOST_ITEMS));
  module.items = [];
  for (let start = 0; start < items.length; start += length) {
    const part = newModule(`${module.key}\n${start}`, module.name);
    part.items = items.slice(start, start + length);
    part.label = `${start + 1} to ${start + part.items.length}`;
    module.items.push(part);
  }
}

// Drops the modules of one item, and gives the rest their parents, labels and nodes.
function settle(module) {
  cutIntoParts(module);
  module.items = module.items.map((item) => {
    while (item.items?.length === 1) [item] = item.items;
    item.parent = module;
    const prefix = `${module.name}.`;
    item.label ??= item.name.startsWith(prefix) ? item.name.slice(prefix.length) : item.name;
    const [, own, turn] = item.name.match(/^(.*?)(@\d+)?$/s);
    if (own === module.name && !isModule(item)) item.label = item.op + (turn ?? "");
    return isModule(item) ? settle(item) : item;
  });
  module.nodes = module.items.flatMap((item) => item.nodes ?? item);
  return module;
}

// Returns the root, and every module below it, the outer ones first.
function moduleTree(nodes) {
  const root = newModule("", "");
  const paths = nodes.map((node) => node.home.split(".").slice(0, -1));
  const names = new Set(paths.map((path) => path.join(".")));
  const byName = new Map();
  nodes.forEach((node, index) => {
    // A module's principal call has the module's own name, with "@1" when it recurs.
    const own = node.home.replace(/@\d+$/, "");
    const path = own && names.has(own) ? own.split(".") : paths[index];
    let module = root;
    for (let depth = 1; depth <= Math.min(path.length, DEEPEST); depth++) {
      const name = path.slice(0, depth).join(".");
      if (!byName.has(name)) {
        byName.set(name, newModule(name, name));
        module.items.push(byName.get(name));
      }
      module = byName.get(name);
    }
    module.items.push(node);
  });
  const modules = settle(root).items.filter(isModule);
  for (const module of modules) modules.push(...module.items.filter(isModule));
  return { root, modules };
}

// The boxes to draw, and the open modules that frame them.
function visibleItems(module, open, found = { boxes: [], frames: [] }) {
  for (const item of module.items) {
    if (isModule(item) && open.has(item.key)) {
      found.frames.push(item);
      visibleItems(item, open, found);
    } else {
      found.boxes.push(item);
    }
  }
  return found;
}
