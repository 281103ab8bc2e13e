// As runner.c, for a WebAssembly module: node runner.mjs LOADER < REQUESTS > REPLIES
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const TYPES = "bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64".split(" ");
const UNWRITTEN = 0xa5;

const { load, GraphError } = await import(pathToFileURL(process.argv[2]).href);
const graphs = await load({ fuse: !process.env.OPGRAPH_UNFUSED });

let unread = readFileSync(0);
const take = (bytes) => {
  const taken = unread.subarray(0, bytes);
  unread = unread.subarray(bytes);
  return taken;
};
const getNumber = () => take(8).readBigUInt64LE();
const getBlob = () => take(Number(getNumber()));

const reply = [];
const bytesOf = (data) => new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
const putNumbers = (...values) => reply.push(bytesOf(BigUint64Array.from(values, BigInt)));
const putText = (text) => {
  putNumbers(Buffer.byteLength(text));
  reply.push(Buffer.from(text));
};

function getInput(graph, { name, type, extents }) {
  const shape = extents.map(() => Number(getNumber()));
  const empty = graph.tensor(type, [0]);
  const data = new empty.data.constructor(Uint8Array.from(getBlob()).buffer);
  empty.free();
  return [name, { data, shape }];
}

// So that an element which is never written does not pass for a zero.
function soil(graph) {
  const tensor = graph.tensor("u8", [1 << 18]);
  tensor.data.fill(UNWRITTEN);
  tensor.free();
}

while (unread.length) {
  const graph = graphs[getBlob().toString()];
  const [seed] = [getNumber(), getNumber(), getNumber()];
  const inputs = Object.fromEntries(graph.inputs.map((port) => getInput(graph, port)));
  soil(graph);
  try {
    const outputs = graph(inputs, { seed });
    putNumbers(0, graph.outputs.length);
    for (const { name, type } of graph.outputs) {
      const { data, shape } = outputs[name];
      putText(name);
      putNumbers(TYPES.indexOf(type), shape.length, ...shape);
      reply.push(bytesOf(data));
    }
  } catch (error) {
    if (!(error instanceof GraphError)) throw error;
    putNumbers(error.status);
    putText(error.message);
  }
}
writeFileSync(1, Buffer.concat(reply));
