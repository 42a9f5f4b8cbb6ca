// Text from the model or a file's name only ever becomes a text node.
"use strict";
const byId = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const count = (number) => number.toLocaleString("en");
// By class id, as in the report.
const TINTS = [[255, 40, 40], [40, 120, 255], [255, 220, 0], [0, 200, 80], [190, 60, 255], [0, 230, 230], [255, 140, 0], [255, 130, 190]];
let card, latest;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function picture(src, alt) {
  const made = element("img", { src, alt });
  made.onload = () => made.classList.toggle("small", made.naturalWidth < 128);
  made.onerror = () => made.remove(); // the server reads more formats than a browser shows
  return made;
}

async function showCard() {
  card = await (await fetch("card")).json();
  document.title = byId("title").textContent = `${card.name}, version ${card.version}`;
  byId("invitation").textContent = `Drop a ${card.takes} here, or choose one`;
  const classes = card.classes ?? [];
  const rows = [
    ["Task", card.task],
    ["Model", `${card.model}; ${count(card.parameters)} parameters`],
    [card.task === "tagging" ? "Tags" : "Classes", classes.slice(0, 30).join(", ") + (classes.length > 30 ? ` and ${count(classes.length - 30)} more` : "")],
    ["Examples", Object.entries(card.examples).map(([split, number]) => `${count(number)} ${split}`).join(", ")],
    ["Pushed", new Date(card.pushed).toLocaleString()],
    ...Object.entries(card.scores),
  ];
  const filled = rows.filter(([, value]) => value);
  byId("card").replaceChildren(...filled.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function bars(byName, most) {
  const best = Object.entries(byName).sort((a, b) => b[1] - a[1]).slice(0, most);
  return best.map(([name, value]) => {
    const cells = [element("span", {}, name), element("progress", { value }), element("span", {}, percent(value))];
    return element("div", { className: "chance" }, ...cells);
  });
}

async function laidOver(file, href) {
  const mask = element("img", { src: href });
  await mask.decode();
  const scale = Math.min(1, 1024 / Math.max(mask.width, mask.height));
  const [width, height] = [mask.width, mask.height].map((side) => Math.ceil(side * scale));
  const canvas = element("canvas", { width, height, role: "img", ariaLabel: "The mask, laid over your picture" });
  const pen = Object.assign(canvas.getContext("2d"), { imageSmoothingEnabled: false }); // or new ids would arise
  pen.drawImage(mask, 0, 0, width, height);
  const layer = pen.getImageData(0, 0, width, height);
  for (let at = 0; at < layer.data.length; at += 4) {
    const id = layer.data[at];
    layer.data.set(id ? [...TINTS[(id - 1) % TINTS.length], 128] : [0, 0, 0, 0], at);
  }
  pen.putImageData(layer, 0, 0);
  pen.globalCompositeOperation = "destination-over";
  await createImageBitmap(file).then((photo) => pen.drawImage(photo, 0, 0, width, height), () => {});
  return canvas;
}

async function shown({ path, ...answer }, file) {
  if (answer.image_bytes) {
    const href = `data:image/png;base64,${answer.image_bytes.b64}`;
    return [picture(href, "The restored picture"), element("a", { href, download: `${path}.restored.png` }, "Save it")];
  }
  if (answer.mask_bytes) {
    const href = `data:image/png;base64,${answer.mask_bytes.b64}`;
    const link = element("a", { href, download: `${path}.mask.png` }, "Save the class ids");
    return [await laidOver(file, href), ...bars(answer.shares, 8), link];
  }
  if (answer.labels) {
    const tags = element("p", { className: "said" }, answer.labels.join(", ") || "No tag");
    return [tags, ...bars(answer.probabilities, Math.max(5, answer.labels.length))];
  }
  if (answer.probabilities) {
    const doubt = `Unsure: two classes are close, or the ${card.takes} is unlike the training data.`;
    return [
      element("p", { className: "said" }, answer.label),
      ...(answer.unsure ? [element("p", { className: "unsure" }, doubt)] : []),
      ...bars(answer.probabilities, 5),
    ];
  }
  if ("value" in answer) {
    const digits = Math.abs(answer.value) < 1 ? { maximumSignificantDigits: 4 } : {};
    return [element("p", { className: "said" }, answer.value.toLocaleString("en", digits))];
  }
  const said = answer.transcript ?? JSON.stringify(answer, null, 1);
  return [said ? element("p", { className: "said" }, said) : element("p", { className: "quiet" }, "No words were heard.")];
}

async function ask(files) {
  if (!files.length) return;
  const file = (latest = files[0]);
  const src = URL.createObjectURL(file);
  const caption = files.length > 1 ? `${file.name}, the first of ${files.length}: this page takes one at a time` : file.name;
  const preview = card?.takes === "clip" ? element("audio", { src, controls: true }) : picture(src, "Your picture");
  byId("given").replaceChildren(preview, element("figcaption", {}, caption));
  byId("answer").replaceChildren(element("p", { className: "quiet" }, "Asking the model…"));
  byId("result").hidden = false;
  let parts;
  try {
    const body = new FormData();
    body.append("file", file);
    const response = await fetch("predict", { method: "POST", body });
    const reply = await response.json();
    if (!response.ok) throw new Error(reply.error);
    parts = await shown(reply.predictions[0], file);
    if (response.headers.get("X-Model-Version") !== `${card?.version}`) await showCard();
  } catch (error) {
    parts = [element("p", { className: "error" }, error.message)];
  }
  if (file === latest) byId("answer").replaceChildren(...parts);
}

byId("file").onchange = ({ target }) => {
  ask([...target.files]);
  target.value = ""; // so that the same file can be chosen again
};
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") ask([...event.dataTransfer.files]);
  });
}
showCard();
