// The form for each kind of answer. Each has `draw`, `press` for a key, and the `keys` that it takes.

import { element, key, percent, setPressed } from "./dom.js";
import { answer, respond } from "./reading.js";
import { announce, remember, settings, state } from "./state.js";
import { askedScore, lungScores } from "./wording.js";

const give = (place, grade) => respond(() => answer(place, grade));

/** Change the answer that is being entered. A `change` that completes it gives the promise of its saving. */
function enter(place, change) {
  respond(async () => {
    if (state.asked !== place) state.draft = {};
    state.asked = place;
    const saving = change(state.draft);
    if (!saving) announce("answers");
    return saving;
  });
}

/** The key of a class: its own number where the classes are digits, and else its place among the first ten. */
function digitOf(choice) {
  const { classes } = state.setup;
  if (classes.every(({ grade }) => /^\d$/.test(grade))) return String(choice.grade);
  const place = classes.indexOf(choice);
  return place < 10 ? String(place) : "";
}

function classButton(choice, part, place) {
  const { prediction } = part;
  const button = element("button", { className: "choice", onclick: () => give(place, choice.grade) });
  button.append(digitOf(choice) ? key(digitOf(choice)) : element("span", {}), element("span", {}, choice.name));
  setPressed(button, part.mine?.grade === choice.grade);
  if (prediction) {
    const probability = prediction[`p_${choice.key}`];
    button.classList.toggle("predicted", choice.key === String(prediction.prediction));
    button.append(element("progress", { value: probability }), element("span", { className: "p" }, percent(probability)));
  }
  return button;
}

const classes = {
  draw: (part, place) => state.setup.classes.map((choice) => classButton(choice, part, place)),
  press(pressed, place) {
    const choice = state.setup.classes.find((one) => digitOf(one) === pressed);
    if (choice) give(place, choice.grade);
    return Boolean(choice);
  },
  keys: () => state.setup.classes.filter(digitOf).map((choice) => [digitOf(choice), `Save ${choice.name}`]),
};

const SCORES = [0, 1, 2, 3, 4];
const EXTENTS = ["None", "Under a quarter", "A quarter to a half", "A half to three quarters", "Over three quarters"];

function score(place, name, value) {
  enter(place, (draft) => {
    draft[name] = value;
    if (!askedScore()) return answer(place, { ...draft });
  });
}

function scoreRow({ name, title }, part, place) {
  const isAsked = state.asked === place && askedScore()?.name === name;
  const isEntering = Object.keys(state.draft).length > 0;
  const chosen = isEntering ? state.draft[name] : part.mine?.grade?.[name];
  const buttons = SCORES.map((value) => {
    const meaning = name.endsWith("extent") ? EXTENTS[value] : "";
    const button = element("button", { title: meaning, onclick: () => score(place, name, value) }, String(value));
    setPressed(button, chosen === value);
    return button;
  });
  return element("div", { className: isAsked ? "scores current" : "scores" }, element("span", {}, title), ...buttons);
}

function toggleOpacity() {
  remember({ opacity: !settings.opacity });
  state.draft = {};
  announce("answers");
}

const lungs = {
  draw(part, place) {
    const box = element("input", { type: "checkbox", checked: settings.opacity, onchange: toggleOpacity });
    return [
      ...lungScores().map((one) => scoreRow(one, part, place)),
      element("small", {}, "Keys ", key("0"), " to ", key("4"), ", by quarters of the lung. ", key("⌫"), " starts again."),
      element("label", {}, box, " Score the opacity's density too"),
    ];
  },
  press(pressed, place) {
    if (pressed === "Backspace") {
      enter(place, () => {
        state.draft = {};
      });
      return true;
    }
    const value = SCORES.find((one) => String(one) === pressed);
    if (value !== undefined) score(place, (askedScore() ?? lungScores()[0]).name, value);
    return value !== undefined;
  },
  keys: () => [["0 to 4", "Score the lung that is asked for. The last score saves"], ["⌫", "Start the scores again"]],
};

const KEYPAD = [..."0123456789.-", "Backspace", "Enter"];
const KEY_NAMES = { Backspace: "⌫", Enter: "Save" };

const value = {
  draw(part, place) {
    const typed = state.asked === place ? state.draft.typed ?? "" : "";
    const buttons = KEYPAD.map((name) => (
      element("button", { onclick: () => value.press(name, place) }, KEY_NAMES[name] ?? name)
    ));
    return [
      element("div", { className: "typed" }, typed),
      element("div", { className: "keypad" }, ...buttons),
      element("small", {}, "Type the value, then ", key("Enter"), "."),
    ];
  },
  press(pressed, place) {
    const name = pressed === "," ? "." : pressed;
    const typed = state.asked === place ? state.draft.typed ?? "" : "";
    if (!KEYPAD.includes(name) || (name === "Enter" && !typed)) return false;
    enter(place, (draft) => {
      if (name === "Enter") return answer(place, typed);
      draft.typed = name === "Backspace" ? typed.slice(0, -1) : typed + name;
    });
    return true;
  },
  keys: () => [["0 to 9 . -", "Type the value"], ["Enter", "Save it"]],
};

const none = {
  draw: () => [element("small", {}, "This label can't be read from a film, so there is nothing to grade.")],
  press: () => false,
  keys: () => [],
};

export const form = () => ({ classes, lungs, value, none })[state.setup.scale];
