// Usage: node run.js FILE SHAPE < pixels. Prints the file's outputs for the uint8 pixels of that shape, as JSON.
const { readFileSync } = require("node:fs");
const { InferenceSession, Tensor } = require("onnxruntime-node");

const [file, shape] = process.argv.slice(2);
const image = new Tensor("uint8", new Uint8Array(readFileSync(0)), JSON.parse(shape));
InferenceSession.create(file, { logSeverityLevel: 2 })
  .then((session) => session.run({ image }))
  .then((outputs) => {
    const lists = Object.entries(outputs).map(([name, { data }]) => [name, Array.from(data, Number)]);
    console.log(JSON.stringify(Object.fromEntries(lists)));
  });
