// Runs FOLDER/model.json on the float32 files in-N, whose shapes come on stdin as a JSON object, by N.
// Writes float32 files out-N, and prints their shapes in the same way.
const fs = require("fs");
const path = require("path");
const tf = require("@tensorflow/tfjs");
require("@tensorflow/tfjs-backend-wasm");

async function main(folder) {
  const read = (name) => fs.readFileSync(path.join(folder, name));
  await tf.setBackend("wasm");
  const json = JSON.parse(read("model.json"));
  const weights = Buffer.concat(json.weightsManifest.flatMap((group) => group.paths).map(read));
  const specs = json.weightsManifest.flatMap((group) => group.weights);
  const artifacts = tf.io.getModelArtifactsForJSONSync(json, specs, new Uint8Array(weights).buffer);
  const model = await tf.loadGraphModel(tf.io.fromMemory(artifacts));
  const inputShapes = JSON.parse(fs.readFileSync(0));
  const outputShapes = Object.entries(inputShapes).map(([index, shape]) =>
    tf.tidy(() => {
      const values = new Float32Array(new Uint8Array(read(`in-${index}`)).buffer);
      const output = model.execute(tf.tensor(values, shape));
      fs.writeFileSync(path.join(folder, `out-${index}`), output.dataSync());
      return [index, output.shape];
    }),
  );
  console.log(JSON.stringify(Object.fromEntries(outputShapes)));
}

main(process.argv[2]).catch((error) => {
  console.error(error.message);
  process.exit(1);
});
