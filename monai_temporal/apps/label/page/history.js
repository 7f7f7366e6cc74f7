// The patient's earlier films, with their dates and grades, under the present one.

import { address } from "./api.js";
import { courseChart } from "./chart.js";
import { $, element, setPressed } from "./dom.js";
import { act, open } from "./reading.js";
import { showPrior, shownPrior } from "./stage.js";
import { on, remember, state } from "./state.js";

let thumbnails = new Map();

/** What is said of a visit's parts, such as "R KL 2, L KL 3". */
function said(parts, textOf) {
  const texts = parts.map((part) => textOf(part) && `${parts.length > 1 ? part.side : ""} ${textOf(part)}`.trim());
  return texts.filter(Boolean).join(", ");
}

function compareWith(visit) {
  remember({ compare: true });
  showPrior(visit);
  markPrior();
}

function card(visit) {
  const isPresent = visit.id === state.film.id;
  const parts = isPresent ? state.film.parts : state.course.find(({ id }) => id === visit.id)?.parts ?? [];
  const grades = said(parts, (part) => part.label?.text || part.mine?.text);
  const predicted = said(parts, (part) => part.prediction?.words.answer);
  const lines = [isPresent ? `Now: ${visit.when}` : visit.when, grades, predicted && `Model: ${predicted}`];
  const button = element(
    "button",
    { disabled: isPresent, title: [visit.id, ...lines, "Click to compare, and twice to open."].filter(Boolean).join("\n") },
    thumbnails.get(visit.id),
    element("b", {}, lines[0]),
    element("span", { className: "graded" }, grades || "not graded"),
    element("small", {}, lines[2] || "\u00a0"),
  );
  button.dataset.image = visit.id;
  button.onclick = () => compareWith(visit);
  button.ondblclick = () => act(() => open(visit.id));
  return button;
}

function markPrior() {
  for (const button of $("visits").children) setPressed(button, button.dataset.image === shownPrior()?.id);
}

/** Compare with an earlier or a later one of the earlier films. */
export function stepPrior(step) {
  const earlier = state.film?.earlier ?? [];
  const visit = earlier[earlier.findIndex(({ id }) => id === shownPrior()?.id) + step];
  if (visit) compareWith(visit);
}

function draw() {
  const { film } = state;
  $("history").hidden = !film?.earlier.length;
  if ($("history").hidden) return;
  $("visits").replaceChildren(...[...film.earlier, film].map(card));
  $("course").replaceChildren(...courseChart(state.course));
  $("visits").scrollLeft = $("visits").scrollWidth;
  markPrior();
}

function thumbnail({ id, digest }) {
  const src = address("review/thumbnail", { image: id, digest });
  const known = thumbnails.get(id);
  return known?.getAttribute("src") === src ? known : element("img", { loading: "lazy", alt: "", src });
}

export function startHistory() {
  on("film", () => {
    const visits = state.film?.earlier.length ? [...state.film.earlier, state.film] : [];
    thumbnails = new Map(visits.map((visit) => [visit.id, thumbnail(visit)]));
    draw();
  });
  on("course", draw);
  $("compare").addEventListener("click", markPrior);
}
