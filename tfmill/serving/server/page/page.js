// Text from the model or a file's name only ever becomes a text node.
"use strict";
const byId = (id) => document.getElementById(id);
const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
const formatCount = (number) => number.toLocaleString("en");
// By class id, as in the report.
const CLASS_COLORS = [[255, 40, 40], [40, 120, 255], [255, 220, 0], [0, 200, 80], [190, 60, 255], [0, 230, 230], [255, 140, 0], [255, 130, 190]];
const MAX_CLASSES_SHOWN = 30;
const MAX_CAPTIONS = 60;
const MAX_CANVAS_SIDE = 1024;
let card;
let latestFile;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function imageElement(src, alt) {
  const image = element("img", { src, alt });
  image.onload = () => image.classList.toggle("small", image.naturalWidth < 128);
  image.onerror = () => image.remove(); // the server reads more formats than a browser shows
  return image;
}

const takesAudio = () => card?.takes === "clip";
const inputName = () => (takesAudio() ? "audio clip" : "image");

function classList(classes) {
  const shown = classes.slice(0, MAX_CLASSES_SHOWN).join(", ");
  const hidden = classes.length - MAX_CLASSES_SHOWN;
  return hidden > 0 ? `${shown} and ${formatCount(hidden)} more` : shown;
}

async function showCard() {
  card = await (await fetch("card")).json();
  document.title = byId("title").textContent = `${card.name}, version ${card.version}`;
  byId("invitation").textContent = `Drop an ${inputName()} here, or choose one`;
  const rows = [
    ["Task", card.task],
    ["Model", `${card.model}; ${formatCount(card.parameters)} parameters`],
    [card.task === "tagging" ? "Labels" : "Classes", classList(card.classes ?? [])],
    ["Examples", Object.entries(card.examples).map(([split, number]) => `${formatCount(number)} ${split}`).join(", ")],
    ["Pushed", new Date(card.pushed).toLocaleString()],
    ...Object.entries(card.scores),
  ];
  const filled = rows.filter(([, value]) => value);
  byId("card").replaceChildren(...filled.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function bars(valuesByName, limit) {
  const highest = Object.entries(valuesByName).sort((a, b) => b[1] - a[1]).slice(0, limit);
  return highest.map(([name, value]) => {
    const cells = [element("span", {}, name), element("progress", { value }), element("span", {}, formatPercent(value))];
    return element("div", { className: "probability" }, ...cells);
  });
}

const classColor = (id) => (id ? [...CLASS_COLORS[(id - 1) % CLASS_COLORS.length], 128] : [0, 0, 0, 0]);
// As in the report: yellow grows from a heat of 0.6 to the threshold, which is the level 128, and beyond that it is red.
const heatColor = (level) => [...CLASS_COLORS[level > 128 ? 0 : 2], 153 * Math.min(1, Math.max(0, (level / 128 - 0.6) / 0.4))];

// `colorOf` gives the red, green, blue and opacity for a level of the grey PNG at `href`.
async function overlay(file, href, name, colorOf) {
  const mask = element("img", { src: href });
  await mask.decode();
  const scale = Math.min(1, MAX_CANVAS_SIDE / Math.max(mask.width, mask.height));
  const [width, height] = [mask.width, mask.height].map((side) => Math.ceil(side * scale));
  const canvas = element("canvas", { width, height, role: "img", ariaLabel: `The ${name}, laid over your image` });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.imageSmoothingEnabled = false; // interpolation would make up class ids
  context.drawImage(mask, 0, 0, width, height);
  const layer = context.getImageData(0, 0, width, height);
  for (let offset = 0; offset < layer.data.length; offset += 4) {
    layer.data.set(colorOf(layer.data[offset]), offset);
  }
  context.putImageData(layer, 0, 0);
  context.globalCompositeOperation = "destination-over";
  await createImageBitmap(file).then((photo) => context.drawImage(photo, 0, 0, width, height), () => {});
  return canvas;
}

async function boxOverlay(file, detections) {
  const photo = await createImageBitmap(file).catch(() => null); // which is upright, as the boxes are
  if (!photo) return element("p", { className: "quiet" }, "This browser cannot show the image.");
  const scale = MAX_CANVAS_SIDE / Math.max(photo.width, photo.height);
  const [width, height] = [photo.width, photo.height].map((side) => Math.ceil(side * scale));
  const canvas = element("canvas", { width, height, role: "img", ariaLabel: "The boxes, drawn on your image" });
  const context = Object.assign(canvas.getContext("2d"), { lineWidth: 4, font: "28px sans-serif", textBaseline: "top" });
  context.drawImage(photo, 0, 0, width, height);
  for (const { label, score, box } of detections.toReversed()) {
    const [left, top, right, bottom] = box.map((edge) => edge * scale);
    const id = Math.max(0, card?.classes.indexOf(label) ?? 0);
    context.strokeStyle = context.fillStyle = `rgb(${CLASS_COLORS[id % CLASS_COLORS.length]})`;
    context.strokeRect(left, top, right - left, bottom - top);
    if (detections.length > MAX_CAPTIONS) continue;
    const caption = `${label} ${score.toFixed(2)}`;
    const captionWidth = context.measureText(caption).width + 8;
    const [x, y] = [Math.max(0, Math.min(left, width - captionWidth)), Math.max(0, top - 32)];
    context.fillRect(x, y, captionWidth, 32);
    context.fillStyle = "black";
    context.fillText(caption, x + 4, y + 2);
  }
  return canvas;
}

function objectCounts(detections) {
  const counts = [...Map.groupBy(detections, ({ label }) => label)].map(([label, found]) => `${formatCount(found.length)} ${label}`);
  return counts.join(", ") || "No object";
}

async function renderPrediction({ path, ...prediction }, file) {
  if (prediction.detections) {
    return [await boxOverlay(file, prediction.detections), element("p", { className: "said" }, objectCounts(prediction.detections))];
  }
  if (prediction.image_bytes) {
    const href = `data:image/png;base64,${prediction.image_bytes.b64}`;
    return [imageElement(href, "The restored image"), element("a", { href, download: `${path}.restored.png` }, "Save it")];
  }
  if (prediction.mask_bytes) {
    const href = `data:image/png;base64,${prediction.mask_bytes.b64}`;
    const link = element("a", { href, download: `${path}.mask.png` }, "Save the class ids");
    return [await overlay(file, href, "mask", classColor), ...bars(prediction.shares, 8), link];
  }
  if (prediction.heat_map_bytes) {
    const href = `data:image/png;base64,${prediction.heat_map_bytes.b64}`;
    return [
      await overlay(file, href, "heat map", heatColor),
      element("p", { className: "said" }, prediction.anomalous ? "Anomalous" : "Good"),
      element("p", { className: "quiet" }, `Its score is ${prediction.score.toFixed(2)}, and the threshold is 1.`),
      element("a", { href, download: `${path}.heat.png` }, "Save the heat map"),
    ];
  }
  if (prediction.labels) {
    const labels = element("p", { className: "said" }, prediction.labels.join(", ") || "No tag");
    return [labels, ...bars(prediction.probabilities, Math.max(5, prediction.labels.length))];
  }
  if (prediction.probabilities) {
    const warning = `Unsure: two classes are close, or the ${inputName()} is unlike the training data.`;
    return [
      element("p", { className: "said" }, prediction.label),
      ...(prediction.unsure ? [element("p", { className: "unsure" }, warning)] : []),
      ...bars(prediction.probabilities, 5),
    ];
  }
  if ("value" in prediction) {
    const digits = Math.abs(prediction.value) < 1 ? { maximumSignificantDigits: 4 } : {};
    return [element("p", { className: "said" }, prediction.value.toLocaleString("en", digits))];
  }
  const text = prediction.transcript ?? JSON.stringify(prediction, null, 1);
  return [text ? element("p", { className: "said" }, text) : element("p", { className: "quiet" }, "No words were heard.")];
}

async function predict(files) {
  if (!files.length) return;
  const file = files[0];
  latestFile = file;
  const src = URL.createObjectURL(file);
  const caption = files.length > 1 ? `${file.name}, the first of ${files.length}: this page takes one at a time` : file.name;
  const preview = takesAudio() ? element("audio", { src, controls: true }) : imageElement(src, "Your image");
  byId("input").replaceChildren(preview, element("figcaption", {}, caption));
  byId("answer").replaceChildren(element("p", { className: "quiet" }, "Predicting…"));
  byId("result").hidden = false;
  let parts;
  try {
    const body = new FormData();
    body.append("file", file);
    const response = await fetch("predict", { method: "POST", body });
    const result = await response.json();
    if (!response.ok) throw new Error(result.error);
    parts = await renderPrediction(result.predictions[0], file);
    if (response.headers.get("X-Model-Version") !== `${card?.version}`) await showCard();
  } catch (error) {
    parts = [element("p", { className: "error" }, error.message)];
  }
  if (file === latestFile) byId("answer").replaceChildren(...parts);
}

byId("file").onchange = ({ target }) => {
  predict([...target.files]);
  target.value = ""; // so that the same file can be chosen again
};
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") predict([...event.dataTransfer.files]);
  });
}
showCard();
