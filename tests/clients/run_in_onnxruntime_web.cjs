// Reads [{file, inputs: {name: [type, cells, shape]}}] on standard input and prints each file's outputs.
const fs = require("node:fs");
const ort = require(`${process.argv[2]}/node_modules/onnxruntime-web`);

const GAPS = { float32: NaN, string: "" };
const tensor = ([type, cells, shape]) => new ort.Tensor(type, cells.map((cell) => cell ?? GAPS[type]), shape);
const mapped = (object, change) => Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

async function main() {
  ort.env.wasm.numThreads = 1;
  const answers = [];
  for (const { file, inputs } of JSON.parse(fs.readFileSync(0))) {
    const session = await ort.InferenceSession.create(new Uint8Array(fs.readFileSync(file)));
    answers.push(mapped(await session.run(mapped(inputs, tensor)), (output) => [...output.data]));
  }
  console.log(JSON.stringify(answers));
}

main();
