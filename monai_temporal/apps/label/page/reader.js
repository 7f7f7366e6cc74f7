// Who is reading.

import { get } from "./api.js";
import { $, element, setPressed } from "./dom.js";
import { remember, settings } from "./state.js";

export function drawReader() {
  setPressed($("blind"), settings.blind);
  $("change-reader").textContent = `Reader: ${settings.reader}`;
}

/** Ask for the reader's name. The promise is kept once the dialog has closed with one. */
export async function askForReader() {
  const dialog = $("reader-dialog");
  const choose = async (name) => {
    try {
      const { reader } = await get("review/reader", { name });
      remember({ reader, blind: $("reader-blind").checked });
      dialog.close();
    } catch (error) {
      $("reader-error").textContent = error.message;
    }
  };
  const { readers } = await get("review/setup");
  const buttons = readers.map((name) => element("button", { type: "button", onclick: () => choose(name) }, name));
  $("known-readers").replaceChildren(...buttons);
  $("reader-name").value = "";
  $("reader-blind").checked = settings.blind;
  $("reader-error").textContent = "";
  $("reader-form").onsubmit = (event) => {
    event.preventDefault();
    choose($("reader-name").value);
  };
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (!settings.reader) await choose("");
  drawReader();
}

/** The reader whom the address names, or else the browser's last one, or else the one who gives their name now. */
export async function findReader() {
  const named = new URLSearchParams(location.search).get("reader");
  if (named !== null) {
    remember(await get("review/reader", { name: named }));
    history.replaceState(null, "", location.pathname); // or a reload would undo a change of reader
  }
  if (settings.reader) drawReader();
  else await askForReader();
}
