// What the page calls the parts of a film.

import { settings, state } from "./state.js";

const SIDES = { R: "right", L: "left" };

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Such as "right knee". */
export function partName(part) {
  if (!state.setup.sided) return "film";
  return part.side ? `${SIDES[part.side]} knee` : "knee";
}

/** The scores that a chest gets, in the order in which they are asked for. */
export function lungScores() {
  const kinds = settings.opacity ? ["extent", "opacity"] : ["extent"];
  return kinds.flatMap((kind) => Object.entries(SIDES).map(([side, word]) => (
    { name: `${word}_${kind}`, side, title: `${capital(word)} lung: ${kind}` }
  )));
}

export const askedScore = () => lungScores().find(({ name }) => !(name in state.draft));

export const isSettling = () => ["disagreeing", "settled"].includes(state.show);

/** Whether an answer for this part ends a disagreement, and isn't the reader's own. */
export const settles = (part) => isSettling() && ["disputed", "settled"].includes(part.label?.state);
