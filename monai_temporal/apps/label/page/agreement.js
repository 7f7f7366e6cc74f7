// How well the readers agree, and the way to the films on which they don't.

import { get } from "./api.js";
import { $, counted, element, percent } from "./dom.js";
import { act } from "./reading.js";
import { on } from "./state.js";
import { filterBy, showWorklist } from "./worklist.js";

const tableRow = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));

function table(pairs) {
  if (!pairs.length) return element("p", {}, "No film has been graded by two readers yet.");
  const rows = pairs.map(({ readers, count, same, figures }) => {
    const texts = Object.values(figures).map((figure) => figure?.toFixed(2) ?? "not defined");
    return tableRow("td", [readers.join(" and "), String(count), percent(same), ...texts]);
  });
  return element("table", {}, tableRow("th", ["Readers", "Graded by both", "The same", ...Object.keys(pairs[0].figures)]), ...rows);
}

export function startAgreement() {
  $("open-agreement").onclick = () => act(async () => {
    $("agreement").replaceChildren(table(await get("review/agreement")));
    $("agreement-dialog").showModal();
  });
  $("settle").onclick = () => {
    showWorklist(true);
    filterBy("disagreeing");
  };
  on("progress", ({ counts }) => {
    $("settle").hidden = !counts.disagreeing;
    $("settle").textContent = `Settle ${counted(counts.disagreeing ?? 0, "film")}`;
  });
}
