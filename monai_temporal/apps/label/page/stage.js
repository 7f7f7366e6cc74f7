// The present film beside an earlier one, their tools, and what is asked for on the picture.

import { $, setPressed } from "./dom.js";
import { heatOf, pixelsOf } from "./films.js";
import { on, remember, settings, state } from "./state.js";
import { Viewer } from "./viewer.js";
import { askedScore, capital, partName, settles } from "./wording.js";

const present = new Viewer($("present"));
const prior = new Viewer($("prior"));
const viewers = [present, prior];
const WHOLE = [0, 0, 1, 1];
const HALVES = { R: [0, 0, 0.5, 1], L: [0.5, 0, 1, 1] }; // the patient's right is on the picture's left
let priorVisit = null;
let framedSide = null;

export const shownPrior = () => (settings.compare ? priorVisit : null);

/** Put a film's pixels on the screen, or else the words that say why there are none. */
export function showPixels(pixels, words) {
  present.show(pixels);
  framedSide = null;
  $("empty").textContent = words;
  $("empty").hidden = Boolean(pixels);
}

/** Put one of the patient's earlier films beside the present one, or none. */
export async function showPrior(visit) {
  priorVisit = visit;
  prior.show(null);
  $("prior").hidden = !shownPrior();
  drawTools();
  if (!shownPrior()) return;
  caption($("prior"), `Earlier · ${visit.when}`);
  try {
    const pixels = await pixelsOf(visit);
    if (priorVisit !== visit) return;
    prior.show(pixels);
    framePrior();
    await showHeat(prior, visit.id, !settings.blind);
  } catch (error) {
    if (priorVisit === visit) caption($("prior"), `Earlier · ${visit.when} · ${error.message}`);
  }
}

function caption(figure, text) {
  figure.querySelector("figcaption").textContent = text;
}

const hasHeat = () => Boolean(state.film && !state.film.hidden && !state.film.refusal);

async function showHeat(viewer, image, isAllowed) {
  const { film } = viewer;
  const isWanted = () => settings.heat && isAllowed && viewer.film === film && (viewer === prior || hasHeat());
  if (!isWanted()) {
    viewer.heat = null;
  } else if (film && !viewer.heat) {
    const heat = await heatOf(image).catch(() => null);
    if (isWanted()) viewer.heat = heat;
  }
  viewer.redraw();
}

function showHeats() {
  if (state.film) showHeat(present, state.film.id, true);
  if (shownPrior()) showHeat(prior, priorVisit.id, !settings.blind);
}

const boxOf = (part, parts) => part.box ?? (parts.length > 1 ? HALVES[part.side] : null);

function marks() {
  const { film, asked } = state;
  if (state.setup.scale === "lungs") {
    const score = asked === null ? null : askedScore();
    return score ? [{ box: HALVES[score.side], text: score.title, asked: true }] : [];
  }
  if (!state.setup.sided) return [];
  const all = film.parts.map((part, place) => ({
    box: boxOf(part, film.parts),
    text: capital(partName(part)) + (part.mine ? `: ${part.mine.text}` : ""),
    asked: place === asked,
  }));
  const isAlone = ([x0, , x1]) => all.length === 1 && (x1 - x0 > 0.7 || !film.parts[0].side);
  return all.filter(({ box }) => box && !isAlone(box));
}

function question() {
  const part = state.film?.parts[state.asked];
  if (!part) return "";
  const verb = settles(part) ? "Settle" : "Grade";
  if (state.setup.scale === "lungs") return `${settles(part) ? "Settle · " : ""}${askedScore()?.title ?? ""}`;
  if (!part.side && !state.failure && !settles(part)) return "";
  return `${verb} the ${partName(part).replace(/right|left/, (side) => side.toUpperCase())}`;
}

function widened([x0, y0, x1, y1]) {
  const across = (x1 - x0) / 10;
  const down = (y1 - y0) / 10;
  return [Math.max(x0 - across, 0), Math.max(y0 - down, 0), Math.min(x1 + across, 1), Math.min(y1 + down, 1)];
}

/** A reader who has zoomed in on one knee must not be left looking at it while the other is asked for. */
function frameAsked(again = false) {
  const parts = state.film?.parts ?? [];
  const part = parts[state.asked] ?? parts.find(({ side }) => side === framedSide) ?? parts[0];
  if (!part || (part.side === framedSide && !again)) return;
  framedSide = part.side;
  look(present, boxOf(part, state.film.parts));
  framePrior();
}

function look(viewer, box) {
  viewer.frame(settings.joint && state.setup.sided && box ? widened(box) : undefined);
  if (settings.auto) viewer.windowOn(box ?? WHOLE);
}

function framePrior() {
  const parts = state.course.find(({ id }) => id === priorVisit?.id)?.parts ?? [];
  look(prior, (parts.find(({ side }) => side === framedSide) ?? parts[0])?.box);
}

function drawTools() {
  setPressed($("tool-pan"), !present.windowing);
  setPressed($("tool-window"), present.windowing);
  setPressed($("invert"), present.inverted);
  setPressed($("heat"), settings.heat);
  setPressed($("compare"), Boolean(shownPrior()));
  setPressed($("joint"), settings.joint);
  setPressed($("auto"), settings.auto);
  $("heat").disabled = !hasHeat();
  $("compare").disabled = !priorVisit;
}

function drawAnswers() {
  const words = question();
  $("asked").textContent = state.failure ? `Not saved. ${words}` : words;
  $("asked").className = state.failure ? "failed" : "";
  $("asked").hidden = !$("asked").textContent;
  present.marks = state.film && present.film ? marks() : [];
  frameAsked();
  drawTools();
  showHeats();
  present.draw();
}

function setWindowing(windowing) {
  for (const viewer of viewers) viewer.windowing = windowing;
  $("viewers").className = windowing ? "windowing" : "";
}

function setLook(changes) {
  remember(changes);
  if (changes.auto === false) viewers.forEach((viewer) => viewer.windowOn(null));
  frameAsked(true);
}

const TOOLS = {
  "tool-pan": () => setWindowing(false),
  "tool-window": () => setWindowing(true),
  "zoom-in": () => viewers.forEach((viewer) => viewer.zoom(1.25)),
  "zoom-out": () => viewers.forEach((viewer) => viewer.zoom(0.8)),
  actual: () => viewers.forEach((viewer) => viewer.actualSize()),
  joint: () => setLook({ joint: !settings.joint }),
  auto: () => setLook({ auto: !settings.auto }),
  reset: () => setLook({ joint: false, auto: false }),
  invert: () => viewers.forEach((viewer) => viewer.invert(!viewer.inverted)),
  heat: () => {
    remember({ heat: !settings.heat });
    showHeats();
  },
  compare: () => {
    remember({ compare: !settings.compare });
    showPrior(priorVisit);
  },
};

export function startStage() {
  for (const [id, action] of Object.entries(TOOLS)) {
    $(id).addEventListener("click", () => {
      action();
      drawTools();
    });
  }
  $("joint").hidden = !state.setup.sided;
  $("heat").title = `What speaks for disease. ${state.setup.heat}`;
  drawTools();
  on("film", () => {
    const { film } = state;
    caption($("present"), film?.earlier.length ? `Present · ${film.when}` : film?.when ?? "");
    showPrior(film?.earlier.at(-1) ?? null);
  });
  on("answers", drawAnswers);
  on("course", () => (settings.joint || settings.auto) && state.setup.sided && framePrior());
}
