// As systems.c, for a WebAssembly module. Tensors are resident, so no call copies them.
import { readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [wasm, name, , ...sizes] = process.argv.slice(2);
const { load } = await import(pathToFileURL(wasm.replace(/wasm$/, "mjs")).href);
const graph = (await load({ fuse: !process.env.OPGRAPH_UNFUSED }))[name];

const shapes = JSON.parse(readFileSync("shapes.json", "utf8"));
const inputs = {};
graph.inputs.forEach(({ name, type }, i) => {
  inputs[name] = graph.tensor(type, shapes[i]);
  const { data } = inputs[name];
  new Uint8Array(data.buffer, data.byteOffset).set(readFileSync(`input${i}`));
});
const options = {
  sizes: Object.fromEntries(graph.sizes.map((n, i) => [n, Number(sizes[i])])),
  out: {},
};
const first = graph(inputs, options);
writeFileSync("output", first[graph.outputs[0].name].data);
for (const { name, type } of graph.outputs)
  options.out[name] = graph.tensor(type, first[name].shape);

for await (const line of createInterface({ input: process.stdin })) {
  const times = [];
  const end = performance.now() + 1e3 * Number(line);
  while (times.length < 3 || performance.now() < end) {
    const start = performance.now();
    graph(inputs, options);
    times.push(performance.now() - start);
  }
  console.log(times.sort((a, b) => a - b)[times.length >> 1] / 1e3);
}
