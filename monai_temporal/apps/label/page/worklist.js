// The list of films, the progress, and whatever else the server reports while the page is open.

import { get } from "./api.js";
import { $, element, setPressed } from "./dom.js";
import { act, forgetUpcoming, open, restart } from "./reading.js";
import { announce, on, remember, selection, settings, state } from "./state.js";

const FILTERS = {
  to_read: "To read by me",
  ungraded: "Ungraded by anybody",
  others: "Graded by others, not by me",
  graded: "Graded",
  mine: "Graded by me",
  disagreeing: "Disagreeing",
  settled: "Settled",
  ungradable: "Ungradable",
  refused: "Refused by the model",
  all: "All films",
};
const MARKS = ["disagreeing", "refused"];
const PAGE = 100;
const EVERY = 2500;
const AFTER_A_CHANGE = 350; // so that the next film is fetched first
let limit = PAGE;
let timer = 0;
let requests = 0;
let drawn = "";

const number = (count = 0) => count.toLocaleString("en");

function row({ id, patient, when, label, filters }) {
  const file = element("span", { className: "file" }, element("bdi", {}, id));
  const grades = element("span", { className: "label", title: label }, filters.includes("mine") ? "✓ " : "", label);
  const about = element("small", {}, [patient, when].filter(Boolean).join(" · "));
  const mark = element("small", { className: "mark" }, MARKS.find((name) => filters.includes(name)) ?? "");
  const lines = [element("span", {}, file, grades), element("span", {}, about, mark)];
  const button = element("button", { title: id, onclick: () => act(() => open(id)) }, ...lines);
  button.dataset.image = id;
  return button;
}

function markPresent() {
  for (const button of $("films").children) setPressed(button, button.dataset.image === state.film?.id);
}

function draw(report) {
  const { counts, films, selected, warnings, standing } = report;
  const { all, mine = 0, to_read: toRead = 0, graded = 0, ranked } = counts;
  Object.assign($("progress-bar"), { value: mine, max: mine + toRead || 1 });
  $("progress").textContent = `${number(mine)} read by you, ${number(toRead)} to go · ${number(graded)} of ${number(all)} graded`;
  $("ranking").textContent = ranked < all ? `Ranking in the background: ${number(ranked)} of ${number(all)}` : "";
  $("standing").textContent = standing;
  $("more").hidden = films.length >= selected;
  for (const option of $("show").options) {
    const text = `${FILTERS[option.value]} (${number(counts[option.value])})`;
    if (option.text !== text) option.text = text;
  }
  const content = JSON.stringify([films, warnings]);
  if (content !== drawn) {
    $("films").replaceChildren(...(films.length ? films.map(row) : [element("small", {}, "No film is in this list.")]));
    $("warnings").replaceChildren(...warnings.map((warning) => element("p", { className: "warning" }, warning)));
    drawn = content;
  }
  markPresent();
  announce("progress", report);
}

async function load() {
  const request = ++requests;
  const report = await get("review/worklist", { ...selection(), limit: settings.worklist ? limit : 0 }).catch(() => null);
  if (request !== requests) return;
  if (report) draw(report);
  else $("progress").textContent = "The server doesn't answer.";
  loadSoon(EVERY);
}

function loadSoon(wait) {
  clearTimeout(timer);
  timer = setTimeout(load, wait);
}

function reselect() {
  limit = PAGE;
  $("films").scrollTop = 0;
  forgetUpcoming();
  load();
}

/** Work on the films that pass this filter, from the first. */
export function filterBy(show) {
  state.show = show;
  $("show").value = show;
  reselect();
  act(restart);
}

export function showWorklist(worklist) {
  remember({ worklist });
  $("worklist").hidden = !worklist;
  setPressed($("toggle-worklist"), worklist);
  loadSoon(AFTER_A_CHANGE);
}

export function startWorklist() {
  $("show").append(...Object.entries(FILTERS).map(([value, text]) => element("option", { value, text })));
  $("order").value = settings.order;
  $("show").onchange = () => filterBy($("show").value);
  $("order").onchange = () => {
    remember({ order: $("order").value });
    filterBy(state.show);
  };
  $("search").oninput = () => {
    state.search = $("search").value;
    reselect();
  };
  $("search").addEventListener("keydown", ({ key }) => key === "Enter" && act(restart));
  $("more").onclick = () => {
    limit += 4 * PAGE;
    load();
  };
  $("toggle-worklist").onclick = () => showWorklist(!settings.worklist);
  on("worklist", () => {
    markPresent();
    $("films").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
    loadSoon(AFTER_A_CHANGE);
  });
  showWorklist(settings.worklist);
}
