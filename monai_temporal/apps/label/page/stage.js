// The present film beside an earlier one, their tools, and what is asked for on the picture.

import { $, setPressed } from "./dom.js";
import { heatOf, pixelsOf } from "./films.js";
import { on, remember, settings, state } from "./state.js";
import { Viewer } from "./viewer.js";
import { askedScore, capital, partName, settles } from "./wording.js";

const present = new Viewer($("present"));
const prior = new Viewer($("prior"));
const viewers = [present, prior];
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
  const isWholeFilm = ([x0, y0, x1, y1]) => x1 - x0 > 0.85 && y1 - y0 > 0.85;
  return all.filter(({ box }) => box && !isWholeFilm(box));
}

function question() {
  const part = state.film?.parts[state.asked];
  if (!part) return "";
  const verb = settles(part) ? "Settle" : "Grade";
  if (state.setup.scale === "lungs") return askedScore()?.title ?? "";
  if (!state.setup.sided) return state.failure || settles(part) ? `${verb} this film` : "";
  return `${verb} the ${partName(part).replace(/right|left/, (side) => side.toUpperCase())}`;
}

function widened([x0, y0, x1, y1]) {
  const across = (x1 - x0) / 10;
  const down = (y1 - y0) / 10;
  return [Math.max(x0 - across, 0), Math.max(y0 - down, 0), Math.min(x1 + across, 1), Math.min(y1 + down, 1)];
}

/** A reader who has zoomed in on one knee must not be left looking at it while the other is asked for. */
function frameAsked() {
  const part = state.film?.parts[state.asked];
  if (!part || part.side === framedSide) return;
  framedSide = part.side;
  const box = boxOf(part, state.film.parts);
  present.frame(settings.joint && box ? widened(box) : undefined);
  framePrior();
}

function framePrior() {
  const parts = state.course.find(({ id }) => id === priorVisit?.id)?.parts ?? [];
  const box = (parts.find(({ side }) => side === framedSide) ?? parts[0])?.box;
  prior.frame(settings.joint && box ? widened(box) : undefined);
}

function drawTools() {
  setPressed($("tool-pan"), !present.windowing);
  setPressed($("tool-window"), present.windowing);
  setPressed($("invert"), present.inverted);
  setPressed($("heat"), settings.heat);
  setPressed($("compare"), Boolean(shownPrior()));
  setPressed($("joint"), settings.joint);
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

function setJoint(joint) {
  remember({ joint });
  framedSide = null;
  present.frame();
  frameAsked();
}

const TOOLS = {
  "tool-pan": () => setWindowing(false),
  "tool-window": () => setWindowing(true),
  "zoom-in": () => viewers.forEach((viewer) => viewer.zoom(1.25)),
  "zoom-out": () => viewers.forEach((viewer) => viewer.zoom(0.8)),
  actual: () => viewers.forEach((viewer) => viewer.actualSize()),
  joint: () => setJoint(!settings.joint),
  reset: () => {
    setJoint(false);
    viewers.forEach((viewer) => viewer.reset());
  },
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
  on("course", () => settings.joint && framePrior());
}
