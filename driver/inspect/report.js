// The report's behaviour. Whatever comes from the user's files is put in the page only as text.
// A "place" is a source line, as the string "file number:line".
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const fileNumbers = new Map(data.sources.map((source, number) => [source.file, number]));
const sourceRows = new Map();

// `place` and `step` are what is selected; `steps` are all that the selected line is part of.
const state = { graph: null, view: "graph", pass: 1, form: "code", scale: 1 };

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value !== null && value !== undefined) node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child !== null) node.append(child);
  return node;
}
const make = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const draw = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function show(id, ...children) {
  byId(id).replaceChildren();
  return fill(byId(id), {}, children);
}

function mark(nodes, name, test) {
  for (const node of nodes) node.classList.toggle(name, Boolean(test(node)));
}

function withUnit(value, unit) {
  let prefix = 0;
  for (; value >= 999.5 && prefix < 6; prefix++) value /= 1000;
  return `${Number(value.toPrecision(3))} ${prefix ? "kMGTPE"[prefix - 1] : ""}${unit}`.trim();
}
const amount = (quantity, unit) => (quantity.value === null ? quantity.formula : withUnit(quantity.value, unit));
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const placeOf = (item) => (item.line ? `${fileNumbers.get(item.file)}:${item.line}` : null);
const placeText = (item) => (item.line ? `${item.file.split("/").pop()}:${item.line}` : "");
// The end of a model's long name says the most.
const brief = (name) => make("span", { title: name }, name.length > 36 ? `\u2026${name.slice(-34)}` : name);
const kernelAt = (step) => state.graph.kernels[step - 1];
const title = (kernel) => `${kernel.step}. ${kernel.name}`;
const stepsAt = (place) =>
  state.graph.kernels.filter((k) => k.sources.some((s) => placeOf(s) === place)).map((k) => k.step);
// A line, and those of `kernel` that were inlined there.
function placesUnder(place, kernel) {
  const places = new Set(place ? [place] : []);
  for (const caller of places)
    for (const source of kernel?.sources ?? [])
      if (source.calls.some((call) => placeOf(call) === caller)) places.add(placeOf(source));
  return places;
}
const computes = (kernel) => kernel.kind !== "pack";

// Scrolls a pane so that `target` is in the middle, unless it can be seen already.
function reveal(pane, target, sideways = false) {
  if (!target) return;
  const outer = pane.getBoundingClientRect(), inner = target.getBoundingClientRect();
  if (inner.top < outer.top || inner.bottom > outer.bottom - 16)
    pane.scrollTop += inner.top - outer.top - Math.max(0, (outer.height - inner.height) / 2);
  if (sideways && (inner.left < outer.left || inner.right > outer.right))
    pane.scrollLeft += inner.left - outer.left - Math.max(0, (outer.width - inner.width) / 2);
}

// The source.

function buildSource() {
  const rows = [];
  data.sources.forEach((source, file) => {
    if (data.sources.length > 1) rows.push(make("div", { class: "heading" }, source.file));
    source.text.replace(/\r?\n$/, "").split(/\r?\n/).forEach((text, index) => {
      const place = `${file}:${index + 1}`;
      rows.push(make("div", { "data-margin": index + 1, "data-place": place }, text));
      sourceRows.set(place, rows.at(-1));
    });
  });
  show("source", rows);
}

function selectNextLine(test, backwards = false) {
  const rows = [...sourceRows.values()];
  if (backwards) rows.reverse();
  const after = rows.indexOf(sourceRows.get(state.place)) + 1;
  const row = rows.slice(after).find(test) ?? rows.find(test);
  if (row) selectLine(row.dataset.place);
}

// A line that only some other graph uses takes us to that graph.
function selectLine(place) {
  const uses = (graph) => [...graph.drawn, ...graph.folded, ...graph.kernels.flatMap((k) => k.sources)].some((item) => placeOf(item) === place);
  const other = uses(state.graph) ? null : data.graphs.find(uses);
  if (other) showGraph(other);
  select(place, null);
}

// The drawing.

function buildDrawing() {
  const { graph } = state;
  const svg = new DOMParser().parseFromString(graph.drawing, "image/svg+xml").documentElement;
  const reasons = new Map(graph.unfused.map((edge) => [`${edge.from} ${edge.to}`, edge.reason]));
  const explain = (part, text) => part.prepend(draw("title", {}, text));
  for (const tip of svg.querySelectorAll("title")) tip.remove();
  for (const cluster of svg.querySelectorAll(".cluster")) {
    const kernel = kernelAt(cluster.id.slice(1));
    fill(cluster, { "data-step": kernel.step, "data-kind": kernel.kind }, []);
    explain(cluster, title(kernel));
  }
  for (const node of svg.querySelectorAll(".node")) {
    const value = graph.drawn[node.id.slice(1)];
    fill(node, { "data-step": value.step || null, "data-place": placeOf(value) }, []);
    node.classList.add(value.role);
    explain(node, `${value.name}\n${placeText(value)}`);
  }
  for (const edge of svg.querySelectorAll(".edge")) {
    const [from, to] = edge.id.slice(1).split("_").map((box) => graph.drawn[box].step);
    const reason = reasons.get(`${from} ${to}`);
    edge.classList.toggle("apart", Boolean(reason));
    if (reason) explain(edge, `Not fused: ${reason}`);
  }
  show("drawing", svg);
}

function zoom(scale) {
  const pane = byId("drawing"), svg = pane.firstChild, box = svg.viewBox.baseVal;
  const x = (pane.scrollLeft + pane.clientWidth / 2) / state.scale;
  const y = (pane.scrollTop + pane.clientHeight / 2) / state.scale;
  state.scale = Math.min(Math.max(scale, 0.01), 4);
  fill(svg, { width: box.width * state.scale, height: box.height * state.scale }, []);
  pane.scrollTo(x * state.scale - pane.clientWidth / 2, y * state.scale - pane.clientHeight / 2);
}

function fittingScale() {
  const pane = byId("middle"), box = byId("drawing").firstChild.viewBox.baseVal;
  return Math.min((pane.clientWidth - 30) / box.width, (pane.clientHeight - 30) / box.height, 1.25);
}

function enablePanning(pane) {
  let moved = 0;
  pane.onpointerdown = () => (moved = 0);
  pane.onpointermove = (event) => {
    if (event.buttons !== 1 || event.pointerType !== "mouse") return;
    moved += Math.abs(event.movementX) + Math.abs(event.movementY);
    pane.scrollBy(-event.movementX, -event.movementY);
  };
  pane.addEventListener("click", (event) => moved > 4 && event.stopPropagation(), true);
  pane.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(state.scale * Math.exp(-event.deltaY / 400));
  };
}

// The passes.

// Each pass numbers its temporaries afresh, which is no change.
const withoutNumbering = (line) => line.replace(/\bt\d+\b|%\d+/g, "t").replace(/_\d+\b/g, "");

// Pairs of positions of a longest common subsequence. A table too large to fill is instead cut
// into windows, of whose matches only the first half is trusted.
function commonLines(a, b) {
  const WINDOW = 2000, pairs = [];
  for (let i0 = 0, j0 = 0; i0 < a.length && j0 < b.length; ) {
    const n = Math.min(WINDOW, a.length - i0), m = Math.min(WINDOW, b.length - j0);
    const table = new Uint16Array((n + 1) * (m + 1)), at = (i, j) => i * (m + 1) + j;
    for (let i = n - 1; i >= 0; i--)
      for (let j = m - 1; j >= 0; j--)
        table[at(i, j)] = a[i0 + i] === b[j0 + j]
          ? table[at(i + 1, j + 1)] + 1
          : Math.max(table[at(i + 1, j)], table[at(i, j + 1)]);
    let i = 0, j = 0;
    while (i < Math.min(n, WINDOW / 2) && j < Math.min(m, WINDOW / 2)) {
      if (a[i0 + i] === b[j0 + j]) pairs.push([i0 + i++, j0 + j++]);
      else if (table[at(i + 1, j)] >= table[at(i, j + 1)]) i++;
      else j++;
    }
    i0 += i;
    j0 += j;
  }
  return pairs;
}

function difference(before, after) {
  const numbers = new Map();
  const number = (text) => numbers.get(text) ?? numbers.set(text, numbers.size).get(text);
  const keys = (lines) => lines.map((line) => number(withoutNumbering(line)));
  const rows = [];
  let i = 0, j = 0;
  for (const [sameI, sameJ] of [...commonLines(keys(before), keys(after)), [before.length, after.length]]) {
    while (i < sameI) rows.push(["removed", "\u2212", before[i++]]);
    while (j < sameJ) rows.push(["added", "+", after[j++]]);
    if (j < after.length) rows.push([null, "", after[j]]);
    i++;
    j++;
  }
  return rows;
}

function showPass(pass) {
  const { passes, kernels } = state.graph, lines = (number) => passes[number].text.trimEnd().split("\n");
  state.pass = pass;
  // `fuse` writes in another form, so the graph that it replaces is not worth listing.
  const fuses = passes[pass].name === "fuse";
  const rows = pass === 0 ? lines(0).map((line) => [null, "", line])
    : difference(fuses ? [] : lines(pass - 1), lines(pass));
  const count = (change) => rows.filter((row) => row[0] === change).length;
  show("pass-text", rows.map(([change, sign, text]) => make("div", { class: change, "data-margin": sign }, text)));
  show("pass-names", passes.map(({ name }, number) =>
    make("button", { class: number === pass ? "on" : null, onclick: () => showPass(number) }, name)));
  const changed = count("added") + count("removed") > 0;
  show("pass-summary", pass === 0 ? "as written" : fuses ? counted(kernels.length, "step")
    : changed ? `+${count("added")} \u2212${count("removed")}` : "no change");
  byId("pass-text").scrollTop = 0;
  byId("previous-pass").disabled = pass === 0;
  byId("next-pass").disabled = pass === passes.length - 1;
  byId("next-change").disabled = !changed;
}

function showNextChange() {
  const pane = byId("pass-text"), top = (row) => row.offsetTop - pane.offsetTop - 60;
  const starts = [...pane.children].filter((row) => row.className && !row.previousSibling?.className);
  const before = pane.scrollTop, next = starts.find((row) => top(row) > before + 1);
  if (next) pane.scrollTop = top(next);
  if (pane.scrollTop === before) pane.scrollTop = top(starts[0]);
}

// The workspace, and the lists of decisions.

// Each row is its attributes, and then its cells. Columns named in `long` may wrap.
function table(headings, long, rows) {
  if (!rows.length) return make("p", {}, "None.");
  const cell = (text, column) => make("td", { class: long.includes(headings[column]) ? "long" : null }, text);
  return make("table", {},
    make("thead", {}, make("tr", {}, headings.map((heading) => make("th", {}, heading)))),
    make("tbody", {}, rows.map(([attributes, ...cells]) => make("tr", attributes, cells.map(cell)))));
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
}

const lifetime = (buffer) => ({ "data-step": buffer.first_step || null, "data-last": buffer.last_step });

function chart(total, buffers) {
  const width = Math.max(byId("middle").clientWidth - 34, 360), height = 320;
  const left = 64, top = 10, bottom = height - 36, steps = state.graph.kernels.length;
  const x = (step) => left + ((step - 1) / steps) * (width - left - 4);
  const y = (offset) => bottom - (offset / total) * (bottom - top);
  const label = (text, x, y, anchor) => draw("text", { x, y, "text-anchor": anchor }, text);
  const parts = [label("step", (left + width) / 2, height - 4, "middle")];
  for (let offset = 0; offset <= total; offset += roundStep(total / 6))
    parts.push(draw("line", { x1: left, x2: width, y1: y(offset), y2: y(offset) }),
      label(withUnit(offset, "B"), left - 6, y(offset) + 4, "end"));
  for (let stride = roundStep(steps / 12), step = stride; step <= steps; step += stride)
    parts.push(label(step, x(step + 0.5), bottom + 15, "middle"));
  for (const buffer of buffers) {
    const { name, offset, bytes, first_step: first, last_step: last } = buffer;
    const box = { x: x(first), width: x(last + 1) - x(first), height: Math.max(y(0) - y(bytes.value), 1.5) };
    box.y = y(offset.value) - box.height;
    const fits = box.height > 15 && box.width > 7 * name.length + 8;
    parts.push(draw("g", { class: "buffer", "data-kind": kernelAt(first)?.kind, ...lifetime(buffer) },
      draw("title", {}, `${name}: ${buffer.type}\n${amount(bytes, "B")} at ${amount(offset, "B")}`),
      draw("rect", box), fits ? label(name, box.x + 5, box.y + 13, "start") : null));
  }
  return draw("svg", { id: "chart", viewBox: `0 0 ${width} ${height}` }, parts);
}

function buildWorkspace() {
  const { bytes, buffers } = state.graph.workspace;
  const apart = buffers.reduce((sum, buffer) => sum + buffer.bytes.value, 0);
  show("workspace",
    make("h2", {}, `Workspace: ${amount(bytes, "B")}`),
    make("p", {}, buffers.length
      ? `Each box is a temporary: its offset and size upward, its life across. Together they come to ${withUnit(apart, "B")}.`
      : "No value is stored between kernels."),
    bytes.value > 0 ? chart(bytes.value, buffers) : null,
    buffers.length ? table(["Temporary", "Offset", "Size", "Steps"], ["Temporary"], buffers.map((b) =>
      [{ ...lifetime(b), title: b.type }, brief(b.name), amount(b.offset, "B"), amount(b.bytes, "B"), `${b.first_step}\u2013${b.last_step}`])) : null);
}

function buildDecisions() {
  const { kernels, folded, unfused, collectives, values_written, values_left } = state.graph;
  const at = (item, step) => ({ "data-place": placeOf(item), "data-step": step });
  show("decisions",
    make("h2", {}, "Not fused"),
    table(["Line", "Value", "Steps", "Why"], ["Value", "Why"],
      unfused.map((e) => [at(e, e.to), e.line, brief(e.value), `${e.from} \u2192 ${e.to}`, e.reason])),
    make("h2", {}, `Folded: ${values_written} values became ${values_left}`),
    table(["Line", "What"], ["What"], folded.map((fold) => [at(fold), fold.line, fold.message])),
    collectives.length ? [make("h2", {}, "Collectives"), table(["Line", "Kind", "From", "To", "Sent"], ["From", "To"],
      collectives.map((c) => [at(c, c.step), c.line, c.kind, c.from, c.to, amount(c.bytes, "B")]))] : null,
    make("h2", {}, "Kernels"),
    table(["Step", "Reads", "Writes", "Flops"], ["Step"], kernels.map((k) =>
      [{ "data-step": k.step }, title(k), amount(k.bytes_read, "B"), amount(k.bytes_written, "B"), amount(k.flops, "")])));
}

// The selected kernel.

function kernelFacts(kernel) {
  const loops = (word, extents) => (extents.length ? ` ${word} [${extents.join(", ")}]` : "");
  const moved = (bytes, names) => [`${amount(bytes, "B")}: `, ...names.flatMap((name, i) => [i ? ", " : "", brief(name)])];
  const facts = [
    ["Kind", kernel.kind + loops("for", kernel.outer_loops) + loops("over", kernel.inner_loops)],
    ["Runs if", kernel.condition],
    ...kernel.within.map((block) => ["Runs in", `${block.part} at ${placeText(block)}`]),
    ...kernel.sources.filter((source) => source.calls.length).map((source) => [`Line ${source.line}`,
      ["inlined at ", ...source.calls.map((call) =>
        make("button", { class: "call", onclick: () => select(placeOf(call), kernel.step) }, placeText(call)))]]),
    ["Ops", Object.entries(kernel.ops).map(([op, n]) => (n > 1 ? `${op} \u00d7${n}` : op)).join(", ")],
    ["Reads", kernel.reads.length && moved(kernel.bytes_read, kernel.reads)],
    ["Writes", moved(kernel.bytes_written, kernel.writes)],
    ["Does", kernel.operations.value !== 0 && `${amount(kernel.operations, "")} operations, ${amount(kernel.flops, "")} flops`],
    ...state.graph.unfused.filter((edge) => edge.to === kernel.step)
      .map((edge) => [`Apart from ${edge.from}`, edge.reason]),
    ...state.graph.collectives.filter((c) => c.step === kernel.step)
      .map((c) => ["Sends", `${amount(c.bytes, "B")}, from ${c.from} to ${c.to}`]),
  ];
  return make("dl", {}, facts.filter((fact) => fact[1]).flatMap(([term, text]) => [make("dt", {}, term), make("dd", {}, text)]));
}

function showDetails(kernel) {
  const folds = state.graph.folded.filter((fold) => state.place && placeOf(fold) === state.place);
  const choices = state.steps.length < 2 ? [] : state.steps.map((step) =>
    make("button", { class: step === state.step ? "on" : null, onclick: () => select(state.place, step) }, `Step ${step}`));
  const hint = state.place ? "No kernel computes anything for this line."
    : "Click a source line to light up its values, its kernel and its code. Or click in the drawing.";
  show("details", make("nav", {}, choices), folds.map((fold) => make("div", { class: "fold" }, `Folded: ${fold.message}`)),
    kernel ? [make("h2", { "data-kind": kernel.kind }, title(kernel)), kernelFacts(kernel)] : make("p", {}, hint));
}

// Code that several steps share has the first one's lines. This gives each in `kernel`'s terms.
function placeTranslator(kernel) {
  const first = state.graph.kernels.find((other) => other.name === kernel.name), own = new Map();
  if (first !== kernel && first.places.length === kernel.places.length)
    first.places.forEach((place, i) => own.set(place.join(":"), kernel.places[i].join(":")));
  return (place) => own.get(place) ?? place;
}

function listingRows(kernel) {
  if (state.form === "loops") return kernel.loops.trimEnd().split("\n").map((line) => make("div", {}, line));
  if (state.form === "schedule") return kernel.schedule.map((line) => make("div", {}, line));
  const translate = placeTranslator(kernel);
  const code = Object.hasOwn(data.code, kernel.name) ? data.code[kernel.name] : [];
  return code.map(([text, file, line]) => {
    const place = file < 0 ? null : translate(`${file}:${line}`);
    return make("div", { "data-place": place, "data-margin": place?.split(":")[1] },
      text.replace(/^\t(\S+) ?\t/, (_, op) => `\t${op.padEnd(12)} `));
  });
}

function showListing(kernel) {
  const pane = byId("listing"), shown = `${data.graphs.indexOf(state.graph)} ${state.step} ${state.form}`;
  if (pane.dataset.shown !== shown) {
    const rows = kernel?.loops ? listingRows(kernel) : [];
    show("listing", kernel && !rows.length ? make("div", {}, "The runtime's own code does this step.") : rows);
    pane.dataset.shown = shown;
    pane.scrollTop = 0;
  }
  mark(byId("forms").children, "on", (button) => button.dataset.form === state.form);
  const places = placesUnder(state.place, kernel);
  mark(pane.children, "lit", (row) => places.has(row.dataset.place));
}

// Selection. `origin` is the pane that was clicked in, which stays where it is.

function select(place, step, origin = null) {
  const steps = place ? stepsAt(place) : [];
  Object.assign(state, { place, steps, step: step ?? steps.find((step) => computes(kernelAt(step))) ?? null });
  const kernel = state.step ? kernelAt(state.step) : null;
  const related = new Set(kernel?.sources.map(placeOf));
  const isAtPlace = (node) => place && node.dataset.place === place;
  const isChosen = (node) => +node.dataset.step === state.step || steps.includes(+node.dataset.step);
  const all = (selector) => document.querySelectorAll(selector);
  mark(sourceRows.values(), "lit", isAtPlace);
  mark(sourceRows.values(), "related", (row) => related.has(row.dataset.place));
  const inlined = placesUnder(place, kernel);
  mark(all("#drawing .node"), "lit", (node) => isAtPlace(node) || (isChosen(node) && inlined.has(node.dataset.place)));
  mark(all("#drawing .cluster"), "lit", isChosen);
  mark(all("#decisions tbody tr"), "lit", (row) => (row.dataset.place ? isAtPlace(row) : isChosen(row)));
  mark(all("#workspace [data-last]"), "lit", (node) => +node.dataset.step === state.step);
  showDetails(kernel);
  showListing(kernel);

  reveal(byId("source"), sourceRows.get(place ?? [...related][0]));
  if (origin !== "drawing") revealInDrawing();
  if (origin !== "listing") revealInListing();
  remember();
}

function revealInDrawing() {
  const pane = byId("drawing"), lit = (selector) => pane.querySelector(`.lit${selector}`);
  const inStep = `[data-step="${state.step}"]`;
  reveal(pane, lit(`.cluster${inStep}`), true);
  reveal(pane, lit(`.node${inStep}`) ?? lit(".node"), true);
}

// To the longest run of lit instructions, which is more likely the loop than its set-up.
function revealInListing() {
  let best = null, longest = 0, run = [];
  for (const row of byId("listing").children) {
    if (row.classList.contains("lit")) run.push(row);
    else run = [];
    if (run.length > longest) [best, longest] = [run[0], run.length];
  }
  reveal(byId("listing"), best);
}

function showView(view) {
  state.view = view;
  for (const pane of byId("middle").children) pane.hidden = pane.id !== view;
  mark(byId("views").children, "on", (button) => button.dataset.view === view);
  if (view === "passes") showPass(state.pass);
  if (view === "graph") revealInDrawing();
}

function showGraph(graph) {
  Object.assign(state, { graph, place: null, step: null, steps: [] });
  byId("graphs").value = data.graphs.indexOf(graph);
  document.title = `${graph.name} in ${data.file} \u2013 opgraph explain`;
  const sizes = Object.entries(graph.sizes).map(([name, value]) =>
    `${name} = ${value}${graph.assumed.includes(name) ? " (assumed)" : ""}`);
  for (const name of graph.assumed) if (!Object.hasOwn(graph.sizes, name)) sizes.push(`${name} assumed`);
  show("totals", [
    counted(graph.kernels.length - graph.collectives.length, "kernel"),
    graph.ranks > 1 && `rank 0 of ${graph.ranks}`,
    `${amount(graph.workspace.bytes, "B")} workspace`,
    graph.weight_bytes && `${withUnit(graph.weight_bytes, "B")} weights`,
    sizes.join(", "), data.target,
  ].filter(Boolean).join(" \u00b7 "));

  for (const row of sourceRows.values()) delete row.dataset.kind;
  for (const kernel of graph.kernels.filter(computes))
    for (const source of kernel.sources) sourceRows.get(placeOf(source)).dataset.kind ??= kernel.kind;
  buildDrawing();
  zoom(Math.max(fittingScale(), 0.8));
  const pane = byId("drawing");
  pane.scrollTo(0, 0);
  reveal(pane, pane.querySelector(".cluster"), true);
  buildWorkspace();
  buildDecisions();
  showView(state.view);
}

// The address keeps what is shown, so that it can be reloaded, or sent with the file.

function remember() {
  const { view, pass, place, step } = state, graph = data.graphs.indexOf(state.graph);
  const entries = Object.entries({ graph, view, pass, place, step }).filter((entry) => entry[1] !== null);
  location.replace(`#${entries.map((entry) => entry.join("=")).join("&")}`);
}

function openAtSource() {
  select(null, state.graph.kernels.find(computes)?.step);
  const pane = byId("source"), row = sourceRows.get(placeOf(state.graph));
  if (row) pane.scrollTop += row.getBoundingClientRect().top - pane.getBoundingClientRect().top;
}

function restore() {
  const saved = new URLSearchParams(location.hash.slice(1));
  const number = (name) => Number.parseInt(saved.get(name), 10);
  const graph = data.graphs[number("graph")] ?? data.graphs[0];
  if (graph.passes[number("pass")]) state.pass = number("pass");
  showGraph(graph);
  showView([...byId("middle").children].find((pane) => pane.id === saved.get("view"))?.id ?? "graph");
  const place = sourceRows.has(saved.get("place")) ? saved.get("place") : null, step = kernelAt(number("step"))?.step;
  if (place || step) select(place, step);
  else openAtSource();
}

function listen() {
  const onClick = (id, selector, handle) => byId(id).addEventListener("click", (event) => {
    const target = event.target.closest(selector);
    if (target) handle(target.dataset);
    remember();
  });
  onClick("source", "[data-place]", ({ place }) => selectLine(place));
  onClick("listing", "[data-place]", ({ place }) => select(place, state.step, "listing"));
  for (const id of ["drawing", "workspace", "decisions"])
    onClick(id, "[data-place], [data-step]", ({ place, step }) => select(place ?? null, step ? +step : null, id));
  onClick("views", "button", ({ view }) => showView(view));
  onClick("forms", "button", ({ form }) => {
    state.form = form;
    select(state.place, state.step, "drawing");
  });
  onClick("previous-pass", "button", () => showPass(state.pass - 1));
  onClick("next-pass", "button", () => showPass(state.pass + 1));
  onClick("next-change", "button", showNextChange);
  onClick("zoom-in", "button", () => zoom(state.scale * 1.3));
  onClick("zoom-out", "button", () => zoom(state.scale / 1.3));
  onClick("zoom-fit", "button", () => zoom(fittingScale()));
  enablePanning(byId("drawing"));

  byId("graphs").onchange = ({ target }) => {
    showGraph(data.graphs[target.value]);
    openAtSource();
  };
  byId("search").onkeydown = ({ key, shiftKey, target }) => {
    const wanted = target.value.toLowerCase();
    if (key === "Enter" && wanted) selectNextLine((row) => row.textContent.toLowerCase().includes(wanted), shiftKey);
  };
  byId("source").onkeydown = (event) => {
    if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
    event.preventDefault();
    selectNextLine((row) => row.dataset.kind, event.key === "ArrowUp");
  };
}

show("file", make("span", { title: data.file }, data.file.split("/").pop()));
show("graphs", data.graphs.map((graph, number) => make("option", { value: number }, graph.name)));
byId("graphs").disabled = data.graphs.length < 2;
byId("forms").firstElementChild.append(data.language);
buildSource();
listen();
restore();
