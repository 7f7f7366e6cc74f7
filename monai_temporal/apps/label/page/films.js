// Films' pixels. The last few are kept, so that the next film and the earlier ones are there at once.

import { address, send } from "./api.js";

const KEPT = 6;
const kept = new Map();

async function download(image) {
  const response = await send("GET", address("review/pixels", { image }));
  const values = new Uint16Array(await response.arrayBuffer());
  return { ...JSON.parse(response.headers.get("Film")), values };
}

/** A promise of a film's `values`, its `width` and `height`, and the values that are `black` and `white`. */
export function pixelsOf({ id, digest }) {
  const name = `${digest} ${id}`;
  const pixels = kept.get(name) ?? download(id);
  kept.delete(name);
  kept.set(name, pixels);
  pixels.catch(() => kept.delete(name));
  if (kept.size > KEPT) kept.delete(kept.keys().next().value);
  return pixels;
}

export async function heatOf(image) {
  const response = await send("GET", address("review/heat", { image }));
  return createImageBitmap(await response.blob());
}
