// What the parts of the page share, and the events by which they hear of a change.

const STORED = "monai_temporal";

/** What the browser remembers from one sitting to the next. A tab keeps its own, and so its reader, through a reload. */
export const settings = {
  reader: null,
  blind: false,
  order: "uncertain",
  worklist: innerWidth >= 1400,
  heat: false,
  compare: true,
  joint: false,
  auto: false,
  opacity: false,
  ...JSON.parse(sessionStorage.getItem(STORED) ?? localStorage.getItem(STORED)),
};

export function remember(changes) {
  Object.assign(settings, changes);
  for (const storage of [sessionStorage, localStorage]) storage.setItem(STORED, JSON.stringify(settings));
}

export const state = {
  setup: null, // the bundle and its scale
  show: "to_read",
  search: "",
  film: null, // the film on the screen, as the server describes it
  course: [], // its patient's films up to it, with their grades and predictions
  asked: null, // the place of the part (the chest or a knee) that a key grades, or null if a key grades nothing
  draft: {}, // what has been entered of an answer that takes several keys
  failure: "", // why the last answer wasn't saved
};

/** Who is asking. */
export const asker = () => ({ reader: settings.reader ?? "", blind: settings.blind });

/** Which films they are working on. */
export const selection = () => ({ ...asker(), show: state.show, search: state.search, order: settings.order });

const events = new EventTarget();

/** "film": another is on the screen. "answers": what is said of it has changed. "course": so has its history.
 * "worklist": the list may have. "progress": the server has reported on it. */
export const on = (name, listener) => events.addEventListener(name, (event) => listener(event.detail));

export const announce = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));
