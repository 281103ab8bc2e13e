/** @typedef {import("./loader.mjs").Type} Type */
/** @typedef {import("./loader.mjs").Tensor<Type>} Tensor */
/** @typedef {URL | string | ArrayBuffer | ArrayBufferView} Source */
/** @typedef {{text: string, value: number, size: number}} Extent */
/** @typedef {{name: string, type: Type, extents: Extent[], partner: number}} Port */

// In the order of og_element_type.
const ARRAYS = {
  bool: Uint8Array,
  i8: Int8Array,
  i16: Int16Array,
  i32: Int32Array,
  i64: BigInt64Array,
  u8: Uint8Array,
  u16: Uint16Array,
  u32: Uint32Array,
  u64: BigUint64Array,
  f16: Uint16Array,
  bf16: Uint16Array,
  f32: Float32Array,
  f64: Float64Array,
};
const TYPES = /** @type {Type[]} */ (Object.keys(ARRAYS));
const MODE = { shapes: 1, inputShapes: 4, runSized: 5 };
const STATUS = { size: 1, memory: 3, argument: 5, version: 10 };
const ABI_VERSION = 1; // OG_ABI_VERSION in runtime/opgraph_runtime.h
const PLACES_VERSION = 1; // as in wasm.c
const MOST = 2 ** 32 - 1;

export class GraphError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.name = "GraphError";
    this.status = status;
  }
}

/** @template T @param {number} count @param {(i: number) => T} item */
const list = (count, item) => Array.from({ length: count }, (_, i) => item(i));
/** @param {readonly number[]} shape */
const countOf = (shape) => shape.reduce((a, b) => a * b, 1);
/** @param {unknown} size */
const isSize = (size) => Number.isInteger(size) && Number(size) >= 0 && Number(size) <= MOST;

/** @param {ArrayBufferView} a @param {ArrayBufferView} b */
const overlap = (a, b) =>
  a.buffer === b.buffer &&
  Math.max(a.byteOffset, b.byteOffset) <
    Math.min(a.byteOffset + a.byteLength, b.byteOffset + b.byteLength);

// Node's own modules, by names that a bundler does not follow.
/** @param {string} name */
const fromNode = (name) => import(/* webpackIgnore: true */ /* @vite-ignore */ `node:${name}`);
const isNode = Boolean(/** @type {any} */ (globalThis).process?.versions?.node);

// A copy that may be written.
/** @param {Source} source @returns {Promise<Uint8Array>} */
async function read(source) {
  if (ArrayBuffer.isView(source))
    return new Uint8Array(source.buffer, source.byteOffset, source.byteLength).slice();
  if (source instanceof ArrayBuffer) return new Uint8Array(source.slice(0));
  if (isNode && !/^(https?|data|blob):/.test(String(source))) {
    const isUrl = String(source).startsWith("file:");
    return (await fromNode("fs/promises")).readFile(isUrl ? new URL(source) : source);
  }
  const response = await fetch(source);
  if (!response.ok) throw new Error(`cannot fetch ${source}: status ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}

// Relaxed SIMD's instruction.
/** @param {number} laneBytes */
const madd = (laneBytes) => [0xfd, laneBytes === 4 ? 0x85 : 0x87, 2];

// Whether it finds 1 - x * x as -(2e + e * e), for x = 1 + e.
/** @param {number} laneBytes */
async function isFused(laneBytes) {
  const [e, Lanes, type, firstLane] =
    laneBytes === 4 ? [2 ** -13, Float32Array, 0x7d, 0x1f] : [2 ** -28, Float64Array, 0x7c, 0x21];
  /** @param {number} x */
  const splat = (x) => [0xfd, 12, ...new Uint8Array(new Lanes(16 / laneBytes).fill(x).buffer)];
  const operands = [1 + e, -1 - e, 1].flatMap(splat);
  const body = [0, ...operands, ...madd(laneBytes), 0xfd, firstLane, 0, 0x0b];
  const probe = new Uint8Array([
    ...[0, 97, 115, 109, 1, 0, 0, 0],
    ...[1, 5, 1, 0x60, 0, 1, type],
    ...[3, 2, 1, 0],
    ...[7, 5, 1, 1, "f".charCodeAt(0), 0, 0],
    ...[10, body.length + 2, 1, body.length, ...body],
  ]);
  // Node 20 has the instruction, but behind a flag.
  if (isNode && !WebAssembly.validate(probe))
    (await fromNode("v8")).setFlagsFromString("--experimental-wasm-relaxed-simd");
  if (!WebAssembly.validate(probe)) return false;
  const { f } = /** @type {any} */ (await WebAssembly.instantiate(probe)).instance.exports;
  return f() === -(2 * e + e * e);
}

// Writes the instruction in each place that the module's end lists.
/** @param {Uint8Array} bytes */
function fuseMultiplyAdds(bytes) {
  const NOP = 1;
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  /** @param {number} i */
  const fromEnd = (i) => view.getUint32(bytes.length - 4 * i, true);
  if (fromEnd(1) !== PLACES_VERSION) return; // another tool has rewritten it
  for (let i = 2 + 3 * fromEnd(2); i > 2; i -= 3) {
    const [offset, length, laneBytes] = [i, i - 1, i - 2].map(fromEnd);
    bytes.fill(NOP, offset, offset + length).set(madd(laneBytes), offset);
  }
}

/** An instance's memory and functions. */
class Machine {
  /** @param {any} exports */
  constructor(exports) {
    this.exports = exports;
    /** @type {WeakMap<object, {address: number, type: Type}>} */
    this.residents = new WeakMap();
    exports.og_load_runtime();
  }

  /** @returns {ArrayBuffer} */
  get memory() {
    return this.exports.memory.buffer;
  }

  /** @param {number} address */
  word(address) {
    return new DataView(this.memory).getUint32(address, true);
  }

  /** @param {number} address @param {number} count */
  longs(address, count) {
    return Array.from(new BigInt64Array(this.memory, address, count), Number);
  }

  /** @param {number} address */
  text(address) {
    const bytes = new Uint8Array(this.memory, address);
    return new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0)));
  }

  /** @param {number} bytes @param {string} purpose */
  allocate(bytes, purpose) {
    const address = bytes <= MOST ? this.exports.og_caller_allocate(bytes) >>> 0 : 0;
    if (address) return address;
    const limit = bytes > MOST ? ", which does not fit 32 bits" : "";
    throw new GraphError(STATUS.memory, `out of memory: ${purpose} needs ${bytes} bytes${limit}`);
  }

  /** @param {Type} type @param {number} address @param {number} count @returns {any} */
  view(type, address, count) {
    return new ARRAYS[type](this.memory, address, count);
  }

  /** @param {Type} type @param {readonly number[]} shape */
  tensor(type, shape) {
    if (!TYPES.includes(type) || !shape.every(isSize))
      throw new GraphError(STATUS.argument, `there is no tensor ${type}[${shape.join(", ")}]`);
    const count = countOf(shape);
    const bytes = count * ARRAYS[type].BYTES_PER_ELEMENT;
    const address = this.allocate(bytes, "a tensor");
    new Uint8Array(this.memory, address, bytes).fill(0);
    const tensor = {
      shape: Object.freeze([...shape]),
      free: () => void (this.residents.delete(tensor) && this.exports.og_caller_free(address)),
    };
    this.residents.set(tensor, { address, type });
    const get = () => {
      if (this.residents.has(tensor)) return this.view(type, address, count);
      throw new GraphError(STATUS.argument, "this tensor has been freed");
    };
    return Object.freeze(Object.defineProperty(tensor, "data", { get, enumerable: true }));
  }

  // An og_tensor_descriptor.
  /** @param {number} at @returns {Port} */
  port(at) {
    const extents = list(this.word(at + 12), (axis) => {
      const extent = this.word(at + 8) + 24 * axis;
      const [value, size] = this.longs(extent + 8, 2);
      return { text: this.text(this.word(extent)), value, size };
    });
    const [name, type] = [this.text(this.word(at)), TYPES[this.word(at + 16)]];
    return { name, type, extents, partner: this.word(at + 20) | 0 };
  }

  // An og_graph_descriptor.
  /** @param {number} at */
  graph(at) {
    const [, sizeCount, inputCount, outputCount, name, sizes, inputs, outputs, entry] = list(
      9,
      (i) => this.word(at + 4 * i),
    );
    return {
      name: this.text(name),
      sizes: list(sizeCount, (i) => this.text(this.word(sizes + 4 * i))),
      inputs: list(inputCount, (i) => this.port(inputs + 28 * i)),
      outputs: list(outputCount, (i) => this.port(outputs + 28 * i)),
      enter: this.exports.__indirect_function_table.get(entry),
    };
  }
}

/** One call of a graph, and the memory that it borrows. */
class Call {
  /** @param {Machine} machine @param {ReturnType<Machine["graph"]>} graph */
  constructor(machine, graph) {
    this.machine = machine;
    this.graph = graph;
    /** @type {number[]} */
    this.borrowed = [];
    this.sizes = 0;
    this.pointers = 0;
  }

  /** @param {number} status @param {string} message @returns {never} */
  refuse(status, message) {
    throw new GraphError(status, `${this.graph.name}: ${message}`);
  }

  /** @param {number} bytes @param {string} name */
  borrow(bytes, name) {
    const address = this.machine.allocate(bytes, `'${name}' of ${this.graph.name}`);
    this.borrowed.push(address);
    return address;
  }

  /** @param {object} given @param {string[]} names @param {string} kind */
  checkNames(given, names, kind) {
    for (const name of Object.keys(given))
      if (!names.includes(name)) this.refuse(STATUS.argument, `there is no ${kind} '${name}'`);
  }

  /** @param {Port} port @param {any} value */
  scalar({ name, type }, value) {
    const isFloat = type === "f32" || type === "f64";
    const Data = ARRAYS[type];
    const isWhole = typeof value !== "number" || Number.isSafeInteger(value);
    if (isFloat || (isWhole && !type.endsWith("f16"))) {
      /** @type {any} */
      const data = new Data(1);
      data[0] = typeof data[0] === "bigint" ? BigInt(value) : Number(value);
      if (isFloat || (BigInt(data[0]) === BigInt(value) && (type !== "bool" || data[0] < 2)))
        return { data, shape: [] };
    }
    return this.refuse(STATUS.argument, `'${name}' is ${type}, and cannot be given as ${value}`);
  }

  /** @param {Port} port @param {any} given @returns {Tensor} */
  check(port, given) {
    const { name, type, extents } = port;
    if (given === undefined) this.refuse(STATUS.argument, `the input '${name}' is missing`);
    if (
      !extents.length &&
      port.partner < 0 &&
      ["number", "bigint", "boolean"].includes(typeof given)
    )
      return this.scalar(port, given);
    const array = ARRAYS[type].name;
    const { data, shape } = given ?? {};
    const own = this.machine.residents.get(given)?.type ?? type;
    if (data?.[Symbol.toStringTag] !== array || own !== type || !Array.isArray(shape))
      this.refuse(STATUS.argument, `'${name}' is ${type}, so it must be {data: ${array}, shape}`);
    if (!shape.every(isSize))
      this.refuse(STATUS.size, `the extents of '${name}' must be whole numbers that fit 32 bits`);
    if (shape.length !== extents.length)
      this.refuse(STATUS.size, `'${name}' must have ${extents.length} axes, not ${shape.length}`);
    if (data.length !== countOf(shape))
      this.refuse(
        STATUS.size,
        `'${name}' has ${data.length} elements, but is [${shape.join(", ")}]`,
      );
    // Any allocation may move the memory from under such a view.
    const isView = data.buffer === this.machine.memory && !this.machine.residents.has(given);
    if (isView && port.partner >= 0)
      this.refuse(
        STATUS.argument,
        `'${name}' is written, so it may not be part of a resident tensor`,
      );
    return isView ? { data: data.slice(), shape } : given;
  }

  /** @param {Port} port @param {Tensor} tensor @param {number[]} shape */
  checkShape({ name, extents }, tensor, shape) {
    if (shape.every((extent, i) => extent === tensor.shape[i] || extents[i].text === "?")) return;
    const [declared, wanted, given] = [extents.map((e) => e.text), shape, tensor.shape].map(
      (items) => `[${items.join(", ")}]`,
    );
    const expected = declared === wanted ? wanted : `${declared} = ${wanted}`;
    this.refuse(STATUS.size, `'${name}' must be ${expected}, but is ${given}`);
  }

  // An input is safe from an output once it has been copied.
  /** @param {Tensor[]} inputs @param {(Tensor | undefined)[]} outputs */
  checkOverlap(inputs, outputs) {
    const { machine, graph } = this;
    const held = inputs
      .filter((tensor, i) => graph.inputs[i].partner < 0 && machine.residents.has(tensor))
      .map((tensor) => tensor.data);
    for (const [i, { name }] of graph.outputs.entries()) {
      const data = outputs[i]?.data;
      if (!data) continue;
      if (held.some((other) => overlap(data, other)))
        this.refuse(STATUS.argument, `'${name}' is written, so it may not be given twice`);
      held.push(data);
    }
  }

  /** @param {Tensor[]} inputs @param {Record<string, number>} given */
  findSizes(inputs, given) {
    this.checkNames(given, this.graph.sizes, "size");
    const sizes = this.graph.sizes.map((name) =>
      Object.hasOwn(given, name) ? given[name] : undefined,
    );
    for (const [i, port] of this.graph.inputs.entries())
      for (const [axis, { size }] of port.extents.entries())
        if (size >= 0) sizes[size] ??= inputs[i].shape[axis];
    const values = this.graph.sizes.map((name, i) => {
      const size = sizes[i];
      if (size === undefined)
        this.refuse(STATUS.size, `no input shows the size ${name}, so it must be in \`sizes\``);
      if (typeof size !== "number") this.refuse(STATUS.size, `the size ${name} must be a number`);
      if (!isSize(size))
        this.refuse(
          STATUS.size,
          `the size ${name} is ${size}, but must be a whole number that fits 32 bits`,
        );
      return BigInt(size);
    });
    this.sizes = this.borrow(8 * values.length, "sizes");
    this.machine.view("i64", this.sizes, values.length).set(values);
  }

  /** @param {number | bigint} seed */
  setSeed(seed) {
    if (typeof seed === "number" && !Number.isInteger(seed))
      this.refuse(STATUS.argument, `the seed is ${seed}, but must be a whole number`);
    this.machine.exports.og_context_set_seed(0, BigInt(seed));
  }

  /** @param {number} mode @param {number} result */
  enter(mode, result) {
    const { machine } = this;
    const status = this.graph.enter(0, mode, this.sizes, this.pointers, result);
    if (status) throw new GraphError(status, machine.text(machine.exports.og_last_error(0) >>> 0));
  }

  // Asks for the ports' shapes, which stay in `table`.
  /** @param {number} mode @param {Port[]} ports */
  shapes(mode, ports) {
    const row = 8 * Math.max(0, ...ports.map((port) => port.extents.length));
    const table = this.borrow((8 + row) * ports.length, "shapes");
    const rows = ports.map((_, i) => table + 8 * ports.length + row * i);
    this.machine.view("u32", table, rows.length).set(rows);
    this.enter(mode, table);
    return {
      table,
      shapes: ports.map((port, i) => this.machine.longs(rows[i], port.extents.length)),
    };
  }

  // Where the graph finds a tensor.
  /** @param {Port} port @param {Tensor | undefined} tensor @param {number} count */
  place({ name, type }, tensor, count) {
    const resident = tensor && this.machine.residents.get(tensor);
    return resident?.address ?? this.borrow(count * ARRAYS[type].BYTES_PER_ELEMENT, name);
  }

  /** @param {Record<string, unknown>} given @param {any} options */
  run(given, { sizes = {}, out = {}, seed }) {
    const { machine, graph } = this;
    const fresh = graph.outputs.filter((port) => port.partner < 0);
    this.checkNames(
      given,
      graph.inputs.map((port) => port.name),
      "input",
    );
    this.checkNames(
      out,
      fresh.map((port) => port.name),
      "separate output",
    );
    const inputs = graph.inputs.map((port) => this.check(port, given[port.name]));
    const outputs = graph.outputs.map((port) => {
      if (port.partner >= 0) return inputs[port.partner];
      if (!Object.hasOwn(out, port.name) || out[port.name] === undefined) return undefined;
      return this.check({ ...port, partner: 0 }, out[port.name]);
    });
    this.checkOverlap(inputs, outputs);
    this.findSizes(inputs, sizes);
    for (const [i, shape] of this.shapes(MODE.inputShapes, graph.inputs).shapes.entries())
      this.checkShape(graph.inputs[i], inputs[i], shape);

    const pointers = inputs.map((tensor, i) => {
      const address = this.place(graph.inputs[i], tensor, tensor.data.length);
      if (!machine.residents.has(tensor))
        machine.view(graph.inputs[i].type, address, tensor.data.length).set(tensor.data);
      return address;
    });
    this.pointers = this.borrow(4 * (inputs.length + fresh.length), "arguments");
    machine.view("u32", this.pointers, pointers.length).set(pointers);
    if (seed !== undefined) this.setSeed(seed);
    const { table, shapes } = this.shapes(MODE.shapes, graph.outputs);
    const addresses = graph.outputs.map((port, i) => {
      const tensor = outputs[i];
      if (port.partner >= 0) return pointers[port.partner];
      if (tensor) this.checkShape(port, tensor, shapes[i]);
      pointers.push(this.place(port, tensor, countOf(shapes[i])));
      return pointers[pointers.length - 1];
    });
    machine.view("u32", this.pointers, pointers.length).set(pointers);
    this.enter(MODE.runSized, table);

    const results = graph.outputs.map(({ name, type }, i) => {
      const [tensor, data] = [outputs[i], machine.view(type, addresses[i], countOf(shapes[i]))];
      if (tensor && !machine.residents.has(tensor)) tensor.data.set(data);
      return [name, tensor ?? { data: data.slice(), shape: shapes[i] }];
    });
    return Object.fromEntries(results);
  }
}

/** @param {Machine} machine @param {number} descriptor */
function bind(machine, descriptor) {
  const graph = machine.graph(descriptor);
  const run = (inputs = {}, options = {}) => {
    const call = new Call(machine, graph);
    try {
      return call.run(inputs, options);
    } finally {
      for (const address of call.borrowed) machine.exports.og_caller_free(address);
    }
  };
  /** @param {Port} port */
  const describe = ({ name, type, extents }) => ({
    name,
    type,
    extents: extents.map((e) => e.text),
  });
  const [inputs, outputs] = [graph.inputs.map(describe), graph.outputs.map(describe)];
  return [
    graph.name,
    Object.assign(run, {
      inputs,
      outputs,
      sizes: [...graph.sizes],
      tensor: machine.tensor.bind(machine),
    }),
  ];
}

/** @param {Source} wasm @param {Source | undefined} weights @param {boolean} fuse */
export async function loadFrom(wasm, weights, fuse) {
  const [bytes, file] = await Promise.all([read(wasm), weights ? read(weights) : undefined]);
  if (!WebAssembly.validate(bytes))
    throw new Error("this is not a whole WebAssembly module, or the engine lacks SIMD");
  if (fuse && (await isFused(4)) && (await isFused(8))) fuseMultiplyAdds(bytes);
  const machine = new Machine((await WebAssembly.instantiate(bytes)).instance.exports);
  const library = machine.exports.og_library.value >>> 0;
  const [version, count, graphs] = list(3, (i) => machine.word(library + 4 * i));
  if (version !== ABI_VERSION)
    throw new GraphError(STATUS.version, "the module comes from another release of opgraph");
  if (file) {
    const address = machine.allocate(file.length, "the weight file");
    machine.view("u8", address, file.length).set(file);
    machine.exports.og_supply_weights(address, file.length);
  }
  return Object.fromEntries(list(count, (i) => bind(machine, machine.word(graphs + 4 * i))));
}
