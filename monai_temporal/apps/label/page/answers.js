// The panel beside the film: the reader's answer, the model's, and everybody else's.

import { call } from "./api.js";
import { $, element, key, setPressed } from "./dom.js";
import { form } from "./forms.js";
import { act, answer, canGrade, respond, say, splitKnees, turnTo, withdraw } from "./reading.js";
import { asker, on, state } from "./state.js";
import { capital, partName, settles } from "./wording.js";

/** What the model says, which once the course has come includes what it makes of the earlier films. */
function modelSays(part) {
  if (!part.prediction) return [];
  const withHistory = state.course.at(-1)?.parts.find(({ side }) => side === part.side)?.prediction;
  const { words, note, history_visits: visits } = withHistory ?? part.prediction;
  const facts = Object.entries(words.facts).map(([name, text]) => `${name}: ${text}.`);
  if (visits > 1) facts.push(`From ${visits} visits: ${words.history}.`);
  const hasBars = state.setup.scale === "classes";
  return [
    !hasBars && element("p", {}, "Model: ", element("span", { className: "answer" }, words.answer)),
    ...facts.map((fact) => element("small", {}, fact)),
    Boolean(note) && element("p", { className: "warning" }, `${capital(note)}.`),
  ];
}

function gradeLine({ reader, text }, remark = "") {
  return element("div", { className: "others" }, `${reader === "manifest" ? "In the manifest" : reader}${remark}: ${text}`);
}

function othersSay(part) {
  const lines = (part.others ?? []).map((grade) => gradeLine(grade));
  const { label } = part;
  if (label?.state === "settled") {
    lines.push(element("div", { className: "others" }, `Settled by ${label.readers[0]}: ${label.text}`));
  }
  if (label?.state === "disputed") {
    const whose = state.setup.per_patient ? "This patient has one label, and the grades of their films" : "The grades";
    const advice = settles(part) ? "Your answer now settles it." : "Settle it from the worklist's Disagreeing.";
    lines.push(element("p", { className: "warning" }, `${whose} disagree. ${advice}`));
  }
  return lines;
}

function section(part, place) {
  const { sided, scale, target } = state.setup;
  const title = sided ? capital(partName(part)) : capital(scale === "lungs" ? "lungs" : target);
  const mine = element("span", { className: "mine" }, part.mine ? `You: ${part.mine.text}` : "");
  const ungradable = element("button", { className: "ungradable" }, "Ungradable ", key("U"));
  ungradable.onclick = () => respond(() => answer(place, null));
  setPressed(ungradable, part.mine?.grade === null);
  return element(
    "section",
    { className: place === state.asked ? "part current" : "part" },
    element("h3", { onclick: () => turnTo(place) }, title, mine),
    ...(canGrade() ? form().draw(part, place) : []),
    canGrade() && element("div", { className: "small-actions" }, ungradable),
    ...modelSays(part),
    ...othersSay(part),
  );
}

function remarks(film) {
  const actions = element("div", { className: "small-actions" });
  if (film.parts.some((part) => part.mine)) {
    actions.append(element("button", { id: "withdraw", onclick: () => act(withdraw) }, "Withdraw my answer"));
  } else if (canGrade() && film.refusal && state.setup.sided && !film.parts[0].side) {
    actions.append(element("button", { id: "split", onclick: splitKnees }, "It shows both knees"));
  }
  return [
    film.refusal && element("p", { className: "warning" }, `The model refuses this film: ${film.refusal}.`),
    film.hidden && element("small", {}, "Blind: the model's answer and others' are hidden until you give yours."),
    ...film.without_side.map((grade) => gradeLine(grade, ", with no side")),
    ...Object.entries(film.other_notes).map(([reader, note]) => element("small", {}, `${reader}'s note: ${note}`)),
    actions,
  ].filter(Boolean);
}

function draw() {
  const { film } = state;
  $("answers").replaceChildren(...(film ? [...film.parts.map(section), ...remarks(film)] : []));
}

function drawHeading() {
  const { film } = state;
  $("name").replaceChildren(element("bdi", { title: film?.id ?? "" }, film?.id ?? ""));
  $("about").textContent = [film?.patient && `Patient ${film.patient}`, film?.when].filter(Boolean).join(" · ");
  $("note").blur(); // which saves what was typed for the film before
  $("note").value = film?.note ?? "";
  $("note").dataset.image = film?.id ?? "";
  $("note").hidden = !film;
  $("actions").hidden = false;
  $("next-visit").disabled = !film?.next_visit;
}

async function saveNote() {
  const { value: note, dataset } = $("note");
  const { image } = dataset;
  try {
    await call("PUT", "review/note", { ...asker(), image, note });
    say(`Your note on ${image} is saved.`);
  } catch (error) {
    say(`Your note on ${image} was not saved: ${error.message}. It was: ${note}`, true);
  }
}

export function startAnswers() {
  on("film", drawHeading);
  on("answers", draw);
  on("course", draw);
  $("note").addEventListener("change", saveNote);
}
