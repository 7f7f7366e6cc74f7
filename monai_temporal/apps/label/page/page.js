"use strict";
// Text from files and from the server is only ever set as textContent.

const $ = (id) => document.getElementById(id);
const state = { image: null, predictions: [], grades: {}, classes: [], skipped: [], graded: [], busy: false };

async function call(method, path, body) {
  const json = body && !(body instanceof FormData);
  const headers = json ? { "Content-Type": "application/json" } : {};
  const response = await fetch(path, { method, headers, body: json ? JSON.stringify(body) : body });
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).detail ?? response.statusText);
  return response.json();
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const percent = (share) => `${(100 * share).toFixed(0)}%`;
const waiting = () => state.predictions.find((found) => !(found.side in state.grades));

function draw() {
  $("predictions").replaceChildren(...state.predictions.map((found) => {
    const bars = state.classes.map((name, k) => element(
      "div", { className: k === found.prediction ? "predicted" : "" }, element("span", {}, name),
      element("progress", { value: found[`p_${k}`] }), element("span", { className: "p" }, percent(found[`p_${k}`])),
    ));
    const history = state.classes.map((name, k) => `${name} ${percent(found[`history_p_${k}`])}`).join(", ");
    const possible = found.prediction_set.replace(/\d+/g, (k) => state.classes[k]);
    const remarks = [
      possible && `Not ruled out: ${possible}.`,
      found.history_visits > 1 && `From ${found.history_visits} visits: ${history}.`,
      found.side in state.grades && `Your grade: ${state.grades[found.side]}.`,
    ];
    const title = { R: "Right knee", L: "Left knee" }[found.side] ?? "";
    const className = found === waiting() ? "current" : "";
    const small = element("small", {}, remarks.filter(Boolean).join(" "));
    return element("section", { className }, title, ...bars, small, element("p", { className: "note" }, found.note));
  }));
}

async function show(image) {
  const query = `image=${encodeURIComponent(image)}`;
  Object.assign(state, { image: null, predictions: [], grades: {} });
  for (const id of ["film", "heat"]) $(id).hidden = true;
  draw();
  if (image) {
    const { predictions, standing } = await call("POST", `infer/classification?output=json&${query}`);
    $("standing").textContent = standing;
    await Promise.all(["film", "heat"].map((id) => {
      $(id).src = `review/picture?${query}&heat=${id === "heat"}&at=${Date.now()}`;
      return $(id).decode().then(() => { $(id).hidden = false; });
    }));
    Object.assign(state, { image, predictions });
  }
  const { completed, total } = await call("GET", "datastore/");
  $("progress").textContent = `${completed} of ${total} films graded`;
  $("name").textContent = image ?? "No usable film is left to grade.";
  draw();
}

const next = async () => show((await call("POST", "activelearning/uncertainty", { skip: state.skipped })).id);

async function grade(value) {
  state.grades[waiting().side] = value;
  if (waiting()) return draw();
  const { image, grades } = state;
  const form = new FormData();
  state.grades = {};
  form.append("label", new Blob([JSON.stringify({ grade: grades })]), "grade.json");
  await call("PUT", `datastore/label?image=${encodeURIComponent(image)}`, form);
  state.graded.push(image);
  await next();
  return `Saved ${Object.values(grades).join(" and ")} for ${image}.`;
}

async function train() {
  const { trained_images: count, held_out_images: held, before, after } =
    await call("POST", "train/classification?run_sync=true", {});
  await show(state.image);
  const check = held
    ? `Accuracy on ${held} images of held-out patients: ${percent(before.accuracy)} before, ${percent(after.accuracy)} after.`
    : "No patient was held out, so nothing was measured.";
  return `Fine-tuned on ${count} images. ${check} The probabilities are no longer calibrated.`;
}

// Keys are ignored until the next film is on the screen, so that a grade never lands on one that was not seen.
async function act(action) {
  if (state.busy) return;
  state.busy = true;
  $("status").textContent = "Working…";
  $("status").textContent = (await action().catch((error) => error.message)) ?? "";
  state.busy = false;
}

addEventListener("keydown", ({ key, repeat, ctrlKey, metaKey, altKey }) => {
  if (repeat || ctrlKey || metaKey || altKey) return;
  const letter = key.toLowerCase();
  if (/^\d$/.test(key) && key < state.classes.length && state.image) act(() => grade(Number(key)));
  if (letter === "n") act(() => { state.skipped.push(state.image); return next(); });
  if (letter === "b" && state.graded.length) act(() => show(state.graded.pop()));
  if (letter === "t") act(train);
});

act(async () => {
  const info = await call("GET", "info/");
  $("title").textContent = info.name;
  $("use").textContent = info.description;
  if (!info.models.classification) return "This bundle outlines lungs. Use it from 3D Slicer or OHIF.";
  state.classes = info.models.classification.labels;
  $("digits").textContent = `0–${state.classes.length - 1}`;
  return next();
});
