// Reads [{file, numbers, categories}] on standard input and prints each file's outputs.
const fs = require("node:fs");
const ort = require(`${process.argv[2]}/node_modules/onnxruntime-web`);

const tensor = (type, rows, cell) => new ort.Tensor(type, rows.flat().map(cell), [rows.length, rows[0].length]);

async function main() {
  ort.env.wasm.numThreads = 1;
  const answers = [];
  for (const { file, numbers, categories } of JSON.parse(fs.readFileSync(0))) {
    const session = await ort.InferenceSession.create(new Uint8Array(fs.readFileSync(file)));
    const outputs = await session.run({
      numbers: tensor("float32", numbers, (value) => value ?? NaN),
      categories: tensor("string", categories, (value) => value ?? ""),
    });
    answers.push([[...outputs.prediction.data], [...outputs.probabilities.data]]);
  }
  console.log(JSON.stringify(answers));
}

main();
