// Text from files and from the server only ever becomes a text node, never markup.

export const $ = (id) => document.getElementById(id);

/** A new element. Children that are null, undefined or false are left out. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return made;
}

export const key = (name) => element("kbd", {}, name);

export const percent = (share) => `${(100 * share).toFixed(0)}%`;

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function setPressed(button, isPressed) {
  button.ariaPressed = String(isPressed);
}
