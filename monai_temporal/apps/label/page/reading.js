// The course of a reading: showing a film, saving an answer, and going on.

import { address, call, get } from "./api.js";
import { $ } from "./dom.js";
import { pixelsOf } from "./films.js";
import { showPixels } from "./stage.js";
import { announce, asker, selection, settings, state } from "./state.js";
import { isSettling, partName, settles } from "./wording.js";

const SAVING_PATIENCE = 15_000;
const GLANCE = 350; // the milliseconds in which nobody can have read a film that has just come
const IGNORED = "A key or click came too soon, and was ignored.";
const PAGE_ID = crypto.getRandomValues(new Uint32Array(2)).join();
const trail = []; // the films that were shown before this one
const revealed = new Set(); // each reader and film whose answers this page has shown
let skipped = [];
let upcoming = null; // a promise of the next film's id
let courseRequests = 0;
let saves = 0;
let isBusy = false;
let hasIgnored = false; // whether the reader asked for something else while the page was busy
let hasPixels = false;
let glanceTimer = 0;

export function say(text, isFailure = false) {
  $("status").textContent = text;
  $("status").className = isFailure ? "failed" : "";
}

function sayIgnored() {
  if (!$("status").textContent.endsWith(IGNORED)) $("status").append(` ${IGNORED}`);
  $("status").classList.add("warning");
}

export const isIdle = () => !isBusy;

/** Do one thing at a time. Keys are ignored meanwhile, so that a grade never lands on a film that wasn't seen. */
export async function act(action) {
  hasIgnored = isBusy;
  if (isBusy) return;
  isBusy = true;
  document.body.ariaBusy = "true";
  const slow = setTimeout(() => say("Working…"), 600);
  try {
    say((await action()) ?? "");
  } catch (error) {
    say(error.message, true);
  }
  clearTimeout(slow);
  if (hasIgnored) sayIgnored();
  isBusy = false;
  document.body.ariaBusy = "false";
}

/** As `act`, for an answer. The second half of a double click, or a digit too many, was meant for the film before. */
export function respond(action) {
  if (!isBusy && $("answers").ariaBusy === "true") sayIgnored();
  else act(action);
}

function allowGlance() {
  $("answers").ariaBusy = "true";
  clearTimeout(glanceTimer);
  glanceTimer = setTimeout(() => {
    $("answers").ariaBusy = "false";
  }, GLANCE);
}

const describe = (image) => get("review/film", { image, ...asker() });

const findNext = async (after) => (await call("POST", "review/next", { ...selection(), after, skip: skipped })).id;

const isOpen = (part) => (isSettling() && part.label ? part.label.state === "disputed" : !part.mine);

const revelation = (film) => `${settings.reader} ${film.digest}`;

function noteRevealed(films) {
  for (const film of films) {
    if (film?.parts.some((part) => part.label)) revealed.add(revelation(film));
  }
}

function ask(place) {
  noteRevealed([state.film]);
  state.asked = place;
  state.draft = {};
  announce("answers");
}

/** Ask for another part of the film. */
export function turnTo(place) {
  if (isBusy || !canGrade()) return;
  state.failure = "";
  ask(place);
}

export const canGrade = () => Boolean(state.film && !state.film.excluded);

async function show(image, emptyWords = "") {
  const film = image ? await describe(image) : null;
  let pixels = null;
  try {
    if (film) pixels = await pixelsOf(film);
  } catch (error) {
    emptyWords = `This film can't be shown: ${film.refusal || error.message}`;
  }
  Object.assign(state, { film, course: [], failure: "" });
  hasPixels = Boolean(pixels);
  showPixels(pixels, emptyWords);
  announce("film");
  const isWanted = state.show === "settled" ? settles : isOpen;
  ask(canGrade() ? Math.max(film.parts.findIndex(isWanted), 0) : null);
  announce("worklist");
  allowGlance();
  upcoming = null;
  if (film) lookAhead(loadCourse());
}

async function loadCourse() {
  const request = ++courseRequests;
  const { film } = state;
  if (!film.earlier.length) return;
  const course = await get("review/course", { image: film.id, ...asker() }).catch(() => null);
  if (!course || request !== courseRequests || state.film?.id !== film.id) return;
  state.course = course;
  noteRevealed(course);
  announce("course");
}

/** Have the next film ready by the time that this one is graded. */
function lookAhead(afterwards) {
  upcoming = findNext(state.film.id);
  upcoming.then(async (image) => {
    if (!image) return;
    const film = await describe(image);
    await pixelsOf(film);
    await afterwards;
    if (film.earlier.length) await get("review/course", { image, ...asker() });
  }).catch(() => {}); // it is asked for again when it is needed, and a failure is shown then
}

/** Show a film, from which Back returns to the present one. */
export async function open(image, emptyWords) {
  const left = state.film?.id;
  await show(image, emptyWords);
  if (left && left !== image) trail.push(left);
}

export async function next() {
  const here = state.film?.id ?? "";
  const image = (await upcoming?.catch(() => null)) ?? (await findNext(here));
  if (image) return open(image);
  const hasSkipped = skipped.length > 0;
  skipped = [];
  const words = hasSkipped ? "Only the films that you skipped are left. Next starts on them." : "No film is left in this list.";
  return open(null, words);
}

export async function skip() {
  if (state.film?.parts.some(isOpen) && ["to_read", "ungraded", "others", "disagreeing"].includes(state.show)) {
    skipped.push(state.film.id);
  }
  await next();
}

export async function back() {
  if (!trail.length) return "No film was shown before this one.";
  await show(trail.at(-1));
  trail.pop();
}

/** Start on the first film of the selection. */
export async function restart() {
  skipped = [];
  await open(await findNext(""), "No film is in this list.");
}

/** The film that was to come next may no longer be in the selection. */
export function forgetUpcoming() {
  upcoming = null;
}

/** Take in what the server now says of the film, and leave the picture as it is. */
export async function refresh() {
  if (!state.film) return;
  const film = await describe(state.film.id);
  if (film.digest !== state.film.digest) return show(film.id);
  update(film, film.parts.length === state.film.parts.length ? state.asked : 0);
}

function update(film, asked) {
  Object.assign(state, { film, failure: "" });
  if (settings.blind) state.course = [];
  ask(asked);
  announce("course");
  announce("worklist");
  loadCourse();
}

/** Save the answer for a part of the film: a grade, or null where it can't be graded. */
export async function answer(place, grade) {
  if (grade !== null && !hasPixels) {
    throw new Error("Nothing was saved, since the film isn't on the screen. Open it again, or mark it as ungradable.");
  }
  const before = state.film;
  const part = before.parts[place];
  const settle = settles(part);
  saves += 1;
  const request = {
    ...asker(),
    image: before.id,
    digest: before.digest,
    grades: { [part.side]: grade },
    settle,
    revealed: revealed.has(revelation(before)),
    page: PAGE_ID,
    number: saves,
  };
  let film;
  try {
    film = await call("PUT", "review/grade", request, SAVING_PATIENCE);
  } catch (error) {
    state.failure = error.message;
    ask(place);
    const outcome = error.cause?.name === "TimeoutError" ? "No save was confirmed" : "Nothing was saved";
    throw new Error(`${outcome} for the ${partName(part)}: ${error.message}. Grade the ${partName(part)} again.`);
  }
  const saved = film.parts[place];
  const done = `${settle ? "Settled" : "Saved"}: ${settle ? saved.label.text : saved.mine.text}`;
  const words = `${done} for ${state.setup.sided ? `the ${partName(part)} of ` : ""}${before.id}.`;
  const waiting = film.parts.findIndex(isOpen);
  const isCorrection = !settle && Boolean(part.mine);
  const stays = isCorrection || (settings.blind && !settle);
  if (waiting >= 0 || stays) {
    update(film, waiting >= 0 ? waiting : null);
    return waiting >= 0 ? words : `${words} Enter goes on.`;
  }
  Object.assign(state, { film, failure: "", asked: null });
  try {
    await next();
  } catch (error) {
    ask(null);
    throw new Error(`${words} But the next film didn't come: ${error.message}. Try Next.`);
  }
  return words;
}

export async function withdraw() {
  update(await call("DELETE", address("review/grade", { image: state.film.id, ...asker() })), 0);
  return "Your answer for this film is withdrawn.";
}

/** The model has refused this film, so only the reader can tell that it shows two knees. */
export function splitKnees() {
  state.film.parts = ["R", "L"].map((side) => ({ side, box: null, mine: null }));
  ask(0);
}
