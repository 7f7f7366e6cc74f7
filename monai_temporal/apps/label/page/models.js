// Fine-tuning in the background, and the choice between the served model and its fine-tuned forms.

import { call, get } from "./api.js";
import { $, counted, element, percent } from "./dom.js";
import { act, isIdle, refresh } from "./reading.js";
import { announce, on } from "./state.js";

let news = ""; // that a fine-tuning has ended, until the reader has looked
let lastRun = null; // the fine-tuning and its status, when the server last reported
let shownModel = null; // the number of the model whose answers are on the screen

function choice(number, title, inUse, ...details) {
  const button = element("button", { disabled: number === inUse }, number === inUse ? "In use" : "Use this one");
  button.onclick = () => attempt(async () => draw(await call("PUT", "review/models", { number })));
  return element("section", { className: "part" }, element("h3", {}, title, button), ...details);
}

function tunedChoice(record, inUse) {
  const { number, trained_images: count, verdict, losses = [], caveats = [], left_out: leftOut = [] } = record;
  const reason = record.held_out_patients ? "it did no better than the model in use" : "nothing shows that it is better";
  const kept = record[{ "fine-tuned": "after", recalibrated: "recalibrated" }[record.kept]] ?? record.after;
  const accuracy = kept?.accuracy && [record.before, kept].map((figures) => percent(figures.accuracy.value));
  const names = leftOut.map(({ image, side, reason }) => element("small", {}, `${image} ${side}: ${reason}`));
  return choice(
    number,
    `Model ${number}, from ${counted(count ?? 0, "image")}`,
    inUse,
    element("p", {}, verdict),
    accuracy && element("p", {}, `The held-out accuracy went from ${accuracy[0]} to ${accuracy[1]}.`),
    record.adopted === false && element("p", { className: "warning" }, `It was not put to use, since ${reason}.`),
    ...[...losses, ...caveats].map((text) => element("p", { className: "warning" }, text)),
    names.length > 0 && element("details", {}, element("summary", {}, `${counted(names.length, "grade")} left out`), ...names),
    element("small", {}, record.bundle),
  );
}

function draw({ in_use: inUse, tuned }) {
  const choices = tuned.map((record) => tunedChoice(record, inUse)).reverse();
  $("models").replaceChildren(...choices, choice(0, "The served model", inUse));
}

async function attempt(action) {
  try {
    await action();
  } catch (error) {
    $("training").textContent = error.message;
  }
  announce("worklist");
}

const load = () => attempt(async () => draw(await get("review/models")));

function trainingWords({ status, stage, epoch, total_epochs: total, error }) {
  if (status === "ERROR") return `Fine-tuning failed: ${error}`;
  if (status === "STOPPED") return "Fine-tuning was stopped, and the model is as it was.";
  if (status === "DONE") return "Fine-tuning has finished.";
  if (!status) return "";
  return `${stage ?? "Starting"}${stage === "Training" ? `: ${percent(epoch / total)}` : "…"}`;
}

function drawTraining({ training, model }) {
  const isRunning = ["SUBMITTED", "RUNNING"].includes(training.status);
  $("training").textContent = trainingWords(training);
  $("train").disabled = isRunning;
  $("stop").hidden = !isRunning;
  $("training-bar").hidden = !isRunning;
  if (training.epoch) $("training-bar").value = training.epoch / training.total_epochs;
  else $("training-bar").removeAttribute("value");
  $("open-models").textContent = model ? `Model ${model}` : "Model";
  const run = `${training.id} ${training.status}`;
  const hasEnded = lastRun && training.status && !isRunning && lastRun !== run;
  if (hasEnded) {
    news = `Fine-tuning has ${training.status === "DONE" ? "finished" : "stopped"}: see Model`;
    load();
  }
  if ($("models-dialog").open) news = "";
  $("training-state").textContent = isRunning ? `Fine-tuning · ${trainingWords(training)}` : news;
  lastRun = run;
  shownModel ??= model;
  if (shownModel !== model && isIdle()) {
    shownModel = model;
    act(refresh);
  }
}

function openModels() {
  if (!$("models-dialog").open) $("models-dialog").showModal();
  load();
}

export function train() {
  openModels();
  if ($("train").disabled) return;
  $("train").disabled = true;
  $("training").textContent = "Starting…";
  const epochs = $("epochs").valueAsNumber;
  attempt(() => call("POST", "train/classification", epochs ? { epochs } : {}));
}

export function startModels() {
  $("open-models").onclick = openModels;
  $("train").onclick = train;
  $("stop").onclick = () => attempt(() => call("DELETE", "train/"));
  on("progress", drawTraining);
}
