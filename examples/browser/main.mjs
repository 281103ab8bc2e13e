import { load } from "./digits.mjs";

const SIDE = 8;
const STEPS = 1500;
const STEPS_PER_FRAME = 50;

const [pad, chances, clear, answer, status] = ["pad", "chances", "clear", "answer", "status"].map(
  (id) => document.getElementById(id),
);
const pen = pad.getContext("2d");
Object.assign(pen, { lineWidth: 20, lineCap: "round", lineJoin: "round" });
const meters = Array.from({ length: 10 }, (_, digit) => {
  const row = chances.appendChild(document.createElement("li"));
  row.append(String(digit));
  return row.appendChild(document.createElement("meter"));
});

async function fetchDigits() {
  const response = await fetch("digits.csv.gz");
  if (!response.ok) throw new Error("digits.csv.gz is not beside this page");
  const text = await new Response(
    response.body.pipeThrough(new DecompressionStream("gzip")),
  ).text();
  return text
    .trim()
    .split("\n")
    .map((line) => line.split(",").map(Number));
}

// Resident, so that no step copies them.
function examples(graph, rows) {
  const images = graph.tensor("u8", [rows.length, SIDE, SIDE]);
  const labels = graph.tensor("u8", [rows.length]);
  images.data.set(rows.flatMap((row) => row.slice(0, -1)));
  labels.data.set(rows.map((row) => row[SIDE * SIDE]));
  return { images, labels };
}

async function trainModel({ begin, train, score }, rows) {
  const seen = examples(
    train,
    rows.filter((_, i) => i % 5),
  );
  const heldOut = examples(
    train,
    rows.filter((_, i) => i % 5 === 0),
  );
  const { model } = begin();
  for (let step = 1; step <= STEPS; step++) {
    train({ ...seen, step, model });
    if (step % STEPS_PER_FRAME) continue;
    status.textContent = `Training: step ${step} of ${STEPS}`;
    await new Promise((resume) => setTimeout(resume));
  }
  const share = 100 * score({ ...heldOut, model }).share.data[0];
  status.textContent = `Trained in this page, and right on ${share.toFixed(1)}% of digits it never saw.`;
  return model;
}

// As the collection was made: fitted to 32 by 32 pixels, of which each block of 16 is counted.
function imageOf(strokes) {
  const [[left, right], [top, bottom]] = [0, 1].map((axis) => {
    const values = strokes.flat().map((point) => point[axis]);
    return [Math.min(...values), Math.max(...values)];
  });
  const scale = 27 / Math.max(bottom - top, right - left, 1);
  const small = new OffscreenCanvas(32, 32).getContext("2d");
  Object.assign(small, { lineWidth: 5, lineCap: "round", lineJoin: "round" });
  const fit = ([x, y]) => [
    16 + (x - (left + right) / 2) * scale,
    16 + (y - (top + bottom) / 2) * scale,
  ];
  for (const stroke of strokes) trace(small, stroke.map(fit));
  const pixels = small.getImageData(0, 0, 32, 32).data;
  const data = new Uint8Array(SIDE * SIDE);
  for (let i = 0; i < 32 * 32; i++)
    data[(i >> 7) * SIDE + ((i % 32) >> 2)] += pixels[4 * i + 3] >> 7;
  return { data, shape: [SIDE, SIDE] };
}

function trace(context, points) {
  context.beginPath();
  for (const point of [points[0], ...points]) context.lineTo(...point);
  context.stroke();
}

function listen(read) {
  let strokes = [];
  const show = (values) => {
    for (const [digit, meter] of meters.entries()) meter.value = values ? values[digit] : 0;
    answer.value = values ? values.indexOf(Math.max(...values)) : "";
  };
  const extend = (event) => {
    const stroke = strokes[strokes.length - 1];
    stroke.push([event.offsetX, event.offsetY]);
    trace(pen, stroke.slice(-2));
    show(read(imageOf(strokes)));
  };
  pad.onpointerdown = (event) => {
    pad.setPointerCapture(event.pointerId);
    strokes.push([]);
    extend(event);
  };
  pad.onpointermove = (event) => pad.hasPointerCapture(event.pointerId) && extend(event);
  clear.onclick = () => {
    strokes = [];
    pen.clearRect(0, 0, pad.width, pad.height);
    show(null);
  };
}

async function main() {
  const [graphs, rows] = await Promise.all([load(), fetchDigits()]);
  const model = await trainModel(graphs, rows);
  listen((image) => graphs.recognise({ image, model }).chances.data);
}

main().catch((error) => (status.textContent = error.message));
