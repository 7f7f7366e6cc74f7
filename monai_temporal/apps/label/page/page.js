// The reading page: it starts each part, and shows the first film.

import { startAgreement } from "./agreement.js";
import { startAnswers } from "./answers.js";
import { get } from "./api.js";
import { $, counted } from "./dom.js";
import { startHistory } from "./history.js";
import { startKeys } from "./keys.js";
import { startModels } from "./models.js";
import { askForReader, drawReader, findReader } from "./reader.js";
import { act, back, forgetUpcoming, open, refresh, restart, say, skip } from "./reading.js";
import { startStage } from "./stage.js";
import { on, remember, settings, state } from "./state.js";
import { startWorklist } from "./worklist.js";

async function toggleBlind() {
  remember({ blind: !settings.blind });
  drawReader();
  await refresh();
}

async function changeReader() {
  const before = settings.reader;
  await askForReader();
  if (settings.reader === before) return refresh();
  forgetUpcoming();
  await restart();
}

/** What the export does that a reader might not expect. */
function explainExport({ counts }) {
  const remarks = [
    counts.disagreeing && `No label is exported where grades disagree: ${counted(counts.disagreeing, "film")}.`,
    counts.no_patient && `With no patient id, each of ${counted(counts.no_patient, "film")} is exported as a patient of
      its own. If a patient has several, give them one id before you train.`,
  ];
  $("export").onclick = () => say(remarks.filter(Boolean).join(" "));
}

act(async () => {
  state.setup = await get("review/setup");
  $("title").textContent = state.setup.name;
  $("title").title = state.setup.name;
  $("use").textContent = state.setup.use;
  $("blind").hidden = state.setup.scale === "none";
  await findReader();
  for (const start of [startStage, startAnswers, startHistory, startWorklist, startAgreement, startModels, startKeys]) start();
  $("next").onclick = () => act(skip);
  $("back").onclick = () => act(back);
  $("next-visit").onclick = () => act(() => open(state.film.next_visit));
  $("blind").onclick = () => act(toggleBlind);
  $("change-reader").onclick = () => act(changeReader);
  on("progress", explainExport);
  await restart();
});
