// Draws a comparison. Names come from model files, so they only ever become text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const layers = [...report.layers].sort((a, b) => a.depth - b.depth);
const kept = new Set(report.keep_float);
const IDENTICAL_DB = 300;
const CHART_REACH_DB = 40;  // Above the lower quartile.
const SVG_TAGS = new Set(["svg", "path", "circle", "rect", "line", "text", "title"]);
let selected = report.layers[0];

function element(tag, attributes, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

const orDash = (format) => (value) => (value === null ? "–" : format(value));
const decibels = orDash((db) => (db >= IDENTICAL_DB ? "exact" : db.toFixed(1)));
const short = orDash((value) => {
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e5)) return value.toExponential(1);
  return String(Number(value.toPrecision(3)));
});
const percent = orDash((share) =>
  share > 0 && share < 1e-4 ? "<0.01%" : `${Number((100 * share).toFixed(2))}%`);
const milliseconds = orDash((time) => time.toFixed(3));
const baseName = (path) => path.split("/").pop();

// An output has only the figures that mean something for it.
const OUTPUT_FIGURES = [
  {key: "top1_agreement", title: "Same top class", format: percent},
  {key: "kl_divergence", title: "KL divergence", format: short},
  {key: "mean_cosine", title: "Mean cosine", format: orDash((cosine) => cosine.toFixed(5))},
];
const outputs = report.outputs.filter((output) => output.kind !== "other");
const figures = OUTPUT_FIGURES.filter(({key}) =>
  outputs.some((output) => (output[key] ?? null) !== null));

function drawOutputs() {
  byId("outputs").hidden = outputs.length < 2;
  const row = (tag, name, kind, ...numbers) => element("tr", {},
    element(tag, {}, name), element(tag, {}, kind),
    ...numbers.map((text) => element(tag, {class: "number"}, text)));
  byId("output-rows").append(
    row("th", "Output", "Holds", "dB", ...figures.map(({title}) => title)));
  for (const output of outputs) {
    byId("output-rows").append(row("td", output.name, output.kind, decibels(output.sqnr_db),
      ...figures.map(({key, format}) => format(output[key]))));
  }
}

function drawDiagnosis() {
  if (report.diagnosis === null) return;
  byId("diagnosis").hidden = false;
  byId("finding").append(report.diagnosis.finding);
  byId("cure").append(report.diagnosis.cure);
}

function drawSummary() {
  document.title = `${baseName(report.other)} against ${baseName(report.float)}`;
  byId("title").append(document.title);
  const exact = report.output_sqnr_db >= IDENTICAL_DB;
  const quantized = layers.filter((layer) => layer.precision !== "float");
  const facts = [
    ["Output SQNR", report.output_note ?? (exact ? "exact" : `${decibels(report.output_sqnr_db)} dB`)],
    ...(outputs.length === 1 ? figures : [])
      .map(({key, title, format}) => [title, format(outputs[0][key])]),
    ...(report.metric_text ? [["Reached", report.metric_text]] : []),
    ["Quantized layers", `${quantized.length} of ${layers.length}`],
    ["Not paired", report.unmatched.length],
    ["Calls", report.calls],
  ];
  for (const [name, value] of facts) {
    byId("summary").append(element("div", {}, element("dt", {}, name), element("dd", {}, value)));
  }
}

function drawDepth() {
  const [width, height, left, top, bottom] = [byId("depth").clientWidth, 190, 32, 10, 20];
  const series = ["weight", "cumulative", "local"];
  // A layer that is exact, or all but, sits on the top edge, so that it does not flatten the rest.
  const measured = layers
    .flatMap((layer) => series.map((name) => layer[`${name}_sqnr_db`]))
    .filter((db) => db !== null && Math.abs(db) < IDENTICAL_DB)
    .sort((a, b) => a - b);
  const values = measured.filter((db) => db <= measured[measured.length >> 2] + CHART_REACH_DB);
  const [lowest, highest] = [values[0] ?? 0, values.at(-1) ?? 0];
  const tick = 10 * Math.max(1, Math.ceil((highest - lowest) / 70));
  const [low, high] = [Math.floor(lowest / tick) * tick, (Math.floor(highest / tick) + 1) * tick];
  const step = (width - left) / Math.max(layers.length, 1);
  const x = (layer) => left + (layer.depth + 0.5) * step;
  const y = (db) =>
    top + ((high - Math.min(high, Math.max(low, db))) / (high - low)) * (height - top - bottom);

  const chart = element("svg", {width, height, role: "img", "aria-label": "SQNR by depth"});
  for (let db = low; db <= high; db += tick) {
    chart.append(
      element("line", {class: "grid", x1: left, x2: width, y1: y(db), y2: y(db)}),
      element("text", {x: left - 6, y: y(db) + 4, "text-anchor": "end"}, db));
  }
  chart.append(
    element("text", {x: left, y: height - 3}, layers[0]?.name ?? ""),
    element("text", {x: width, y: height - 3, "text-anchor": "end"}, layers.at(-1)?.name ?? ""));
  for (const name of series) {
    const key = `${name}_sqnr_db`;
    const known = layers.filter((layer) => layer[key] !== null);
    if (name === "cumulative" && known.length > 1) {
      const points = known.map((layer) => `${x(layer)},${y(layer[key])}`);
      chart.append(element("path", {class: `${name} line`, d: `M${points.join("L")}`}));
    }
    for (const layer of known) {
      if (name !== "cumulative" && layer[key] >= IDENTICAL_DB) continue;
      const r = name === "local" ? 3.5 : 2;
      chart.append(element("circle", {class: `${name} dot`, cx: x(layer), cy: y(layer[key]), r}));
    }
  }
  for (const layer of layers) {
    const tip = series.map((name) => `${name} ${decibels(layer[`${name}_sqnr_db`])}`);
    layer.band = element("rect", {
      class: layer === selected ? "band selected" : "band",
      x: x(layer) - step / 2, y: top, width: step, height: height - top - bottom,
      click: () => select(layer),
    }, element("title", {}, [layer.name, ...tip].join("\n")));
    chart.append(layer.band);
  }
  byId("depth").replaceChildren(chart);
}

// Counts are on a logarithmic scale, or outliers would be invisible.
function histogram(filled, outlined, width, height, {labels = false, limits = []} = {}) {
  const end = filled.start + filled.counts.length * filled.bin_width;
  const [low, high] = [Math.min(filled.start, ...limits), Math.max(end, ...limits)];
  const floor = height - (labels ? 16 : 1);
  const peak = Math.log1p(Math.max(1, ...filled.counts, ...(outlined?.counts ?? [])));
  const x = (value) => 1 + ((value - low) / (high - low) || 0) * (width - 2);
  const outline = (values) => {
    const stairs = values.counts.map((count, bin) =>
      `V${(floor - (Math.log1p(count) / peak) * (floor - 1)).toFixed(1)}` +
      `H${x(values.start + (bin + 1) * values.bin_width).toFixed(1)}`);
    return `M${x(values.start)},${floor}${stairs.join("")}V${floor}`;
  };
  const chart = element("svg", {width, height, role: "img", "aria-label": "Histogram"},
    element("path", {class: "float area", d: outline(filled)}));
  if (outlined) {
    const style = `stroke-width: ${labels ? 1.4 : 0.8}`;
    chart.append(element("path", {class: "other line", style, d: outline(outlined)}));
  }
  for (const limit of limits) {
    chart.append(element("line", {class: "limit line", x1: x(limit), x2: x(limit), y2: floor}));
  }
  if (labels) {
    chart.append(
      element("text", {y: height - 2}, short(low)),
      element("text", {x: width, y: height - 2, "text-anchor": "end"}, short(high)));
  }
  return chart;
}

function errorRow(name, source, prefix) {
  if (source[`${prefix}sqnr_db`] === null) return "";
  const cells = [
    decibels(source[`${prefix}sqnr_db`]),
    source[`${prefix}cosine`].toFixed(5),
    short(source[`${prefix}max_abs_error`] ?? Infinity),
  ];
  return element("tr", {}, element("td", {}, name),
    ...cells.map((cell) => element("td", {class: "number"}, cell)));
}

function drawDetail(layer) {
  const range = (values) => `${short(values.min)} to ${short(values.max)}` +
    (values.non_finite > 0 ? `, ${values.non_finite} not finite` : "");
  const muted = (text) => element("p", {class: "muted"}, text);
  const headings = ["dB", "Cosine", "Largest"];
  byId("detail").replaceChildren(
    element("h2", {}, layer.name),
    muted(`${layer.operators.join(" + ")} in ${layer.precision}`),
    layer.kernel === null ? "" : muted(`${milliseconds(layer.milliseconds)} ms on ${layer.kernel}`),
    layer.note === null ? "" : muted(layer.note),
    element("table", {},
      element("tr", {}, element("th", {}, "Error"),
        ...headings.map((heading) => element("th", {class: "number"}, heading))),
      ...layer.weights.map((weight) => errorRow(weight.name.split(".").pop(), weight, "")),
      errorRow("local", layer, "local_"),
      errorRow("cumulative", layer, "cumulative_")),
    element("h3", {}, "Output ", element("span", {class: "muted"}, "counts on a log scale")),
    element("p", {},
      element("span", {class: "key float"}, `float ${range(layer.float_values)}`), " ",
      element("span", {class: "key other"}, `${layer.precision === "float" ? "other" : "quantized"} ` +
        range(layer.other_values))),
    histogram(layer.float_values, layer.other_values, 316, 110, {labels: true}),
    ...layer.rounded.flatMap((tensor) => [
      element("h3", {}, `Rounded ${tensor.tensor}`),
      muted(`${range(tensor.values)}; int8 covers ${short(tensor.low)} to ${short(tensor.high)}; ` +
        `${percent(tensor.clipped_share)} clipped`),
      histogram(tensor.values, null, 316, 90, {labels: true, limits: [tensor.low, tensor.high]}),
    ]));
}

function select(layer) {
  for (const node of document.querySelectorAll(".selected")) node.classList.remove("selected");
  selected = layer;
  layer.row.classList.add("selected");
  layer.band.classList.add("selected");
  drawDetail(layer);
}

function drawCommand() {
  if (report.command === null) return;
  const flags = report.layers.filter((layer) => kept.has(layer.name)).map((layer) => layer.flag);
  byId("fix").hidden = false;
  byId("copy").textContent = "Copy";
  byId("command").textContent = [report.command_start, ...flags, report.command_end].join(" ");
}

async function copyCommand() {
  getSelection().selectAllChildren(byId("command"));
  try {
    await navigator.clipboard.writeText(byId("command").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    byId("copy").textContent = "Press Ctrl+C";
  }
}

function keepFloatBox(layer) {
  if (report.command === null || layer.precision === "float") return "";
  const box = element("input", {
    type: "checkbox",
    "aria-label": `Keep ${layer.name} in float`,
    change: () => {
      if (!kept.delete(layer.name)) kept.add(layer.name);
      drawCommand();
    },
  });
  box.checked = kept.has(layer.name);
  return box;
}

const COLUMNS = [
  {title: "", draw: keepFloatBox},
  {title: "#", key: "depth", class: "number", format: (depth) => depth + 1},
  {title: "Layer", key: "name", class: "name"},
  {title: "Type", key: "precision"},
  {title: "Weight", key: "weight_sqnr_db", class: "number", format: decibels},
  {title: "Local", key: "local_sqnr_db", class: "number", format: decibels},
  {title: "Cumulative", key: "cumulative_sqnr_db", class: "number", format: decibels},
  {title: "Clipped", key: "clipped_share", class: "number", format: percent, descending: true},
  {title: "Cause", key: "cause", format: orDash(String)},
  {title: "Output", draw: (layer) => histogram(layer.float_values, layer.other_values, 90, 22)},
  {title: "ms", key: "milliseconds", class: "number", format: milliseconds, descending: true},
  {title: "Kernel", key: "kernel", class: "kernel", format: orDash(String)},
];

function sortBy(column) {
  const was = column.heading.getAttribute("aria-sort");
  const descending = was === null ? column.descending : was === "ascending";
  for (const other of COLUMNS) other.heading.removeAttribute("aria-sort");
  column.heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const order = [...layers].sort((first, second) => {
    const [a, b] = [first[column.key], second[column.key]];
    if (a === null || b === null) return (a === null) - (b === null);
    const rising = typeof a === "string" ? a.localeCompare(b, "en", {numeric: true}) : a - b;
    return descending ? -rising : rising;
  });
  for (const layer of order) byId("rows").append(layer.row);
}

function drawTable() {
  for (const column of COLUMNS) {
    const title = column.key
      ? element("button", {type: "button", click: () => sortBy(column)}, column.title)
      : column.title;
    column.heading = element("th", {class: column.class ?? ""}, title);
    byId("columns").append(column.heading);
  }
  for (const layer of layers) {
    const cells = COLUMNS.map((column) => {
      if (column.draw) return element("td", {}, column.draw(layer));
      const text = (column.format ?? String)(layer[column.key]);
      return element("td", {class: column.class ?? "", title: text}, text);
    });
    const show = () => select(layer);
    layer.row = element("tr", {tabindex: 0, click: show, focus: show}, ...cells);
  }
  sortBy(COLUMNS.find((column) => column.key === "local_sqnr_db"));
}

function drawUnmatched() {
  byId("unmatched").hidden = report.unmatched.length === 0;
  for (const {name, operator, reason} of report.unmatched) {
    const cells = [name, operator, reason].map((text) => element("td", {}, text));
    byId("unmatched-rows").append(element("tr", {}, ...cells));
  }
}

drawSummary();
drawDiagnosis();
drawOutputs();
drawTable();
drawUnmatched();
drawCommand();
drawDepth();
if (selected) select(selected);
byId("copy").addEventListener("click", copyCommand);
addEventListener("resize", drawDepth);
