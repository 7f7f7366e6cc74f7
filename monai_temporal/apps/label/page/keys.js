// The keyboard. Every key does what some button does.

import { $, element, key } from "./dom.js";
import { form } from "./forms.js";
import { stepPrior } from "./history.js";
import { train } from "./models.js";
import { act, answer, respond, turnTo } from "./reading.js";
import { state } from "./state.js";

const click = (id) => () => $(id).hidden || $(id).click();

function markUngradable() {
  if (state.asked !== null) respond(() => answer(state.asked, null));
}

function otherKnee() {
  if (state.film) turnTo(((state.asked ?? -1) + 1) % state.film.parts.length);
}

function goOn() {
  if (state.asked === null) $("next").click();
}

function search() {
  if ($("worklist").hidden) $("toggle-worklist").click();
  $("search").focus();
}

/** Each key, how it is shown, what it does in words, and its action. */
const KEYS = [
  ["u", "U", "It can't be graded", markUngradable],
  ["k", "K", "Ask for the other knee, or for this answer again", otherKnee],
  ["n", "N", "Next film", click("next")],
  ["enter", "Enter", "Next film, once this one is answered", goOn],
  ["b", "B", "Back to the film before", click("back")],
  ["v", "V", "This patient's next visit", click("next-visit")],
  ["[", "[", "Compare with an earlier film", () => stepPrior(-1)],
  ["]", "]", "Compare with a later one", () => stepPrior(1)],
  ["c", "C", "Show or hide the earlier film", click("compare")],
  ["+", "+", "Zoom in", click("zoom-in")],
  ["-", "-", "Zoom out", click("zoom-out")],
  ["j", "J", "Fill the window with the joint that is asked for", click("joint")],
  ["a", "A", "Set each film's window from the joint or the chest", click("auto")],
  ["r", "R", "Reset the zoom and the window", click("reset")],
  ["i", "I", "Invert", click("invert")],
  ["h", "H", "Heat map", click("heat")],
  ["w", "W", "Worklist", click("toggle-worklist")],
  ["/", "/", "Search", search],
  ["t", "T", "Fine-tune on the saved grades", train],
  ["?", "?", "These keys", click("open-keys")],
];

function press(event) {
  const { target, repeat, ctrlKey, metaKey, altKey } = event;
  if (repeat || ctrlKey || metaKey || altKey || document.querySelector("dialog[open]")) return;
  if (target.matches("input:not([type=checkbox]), select")) {
    if (["Enter", "Escape"].includes(event.key) && target.matches("input")) target.blur();
    return;
  }
  if (event.key === "Enter" && target.matches("button, a, summary")) return;
  const action = KEYS.find(([name]) => name === event.key.toLowerCase())?.at(-1);
  if (state.asked !== null && form().press(event.key, state.asked)) {
    event.preventDefault();
  } else if (action) {
    event.preventDefault();
    action();
  } else if (/^\d$/.test(event.key) && state.asked === null && state.film) {
    act(() => "No answer is asked for. Enter goes on, and K lets you change yours.");
  }
}

export function startKeys() {
  const lines = [...form().keys(), ...KEYS.map(([, shown, words]) => [shown, words])];
  $("keys").append(...lines.flatMap(([shown, words]) => [element("dt", {}, key(shown)), element("dd", {}, words)]));
  $("open-keys").onclick = () => $("keys-dialog").showModal();
  addEventListener("keydown", press);
  // After the mouse has used a control, the keys grade again, and Enter doesn't press that control a second time.
  addEventListener("click", (event) => event.detail && event.target.closest("button, a, summary")?.blur());
  addEventListener("change", (event) => event.target.matches("select") && event.target.blur());
  addEventListener("close", () => document.activeElement.blur(), true);
}
