// The reading page: it starts each part, and shows the first film.

import { startAgreement } from "./agreement.js";
import { startAnswers } from "./answers.js";
import { get } from "./api.js";
import { $, setPressed } from "./dom.js";
import { startHistory } from "./history.js";
import { startKeys } from "./keys.js";
import { startModels } from "./models.js";
import { askForReader, findReader } from "./reader.js";
import { act, back, forgetUpcoming, open, refresh, restart, skip } from "./reading.js";
import { startStage } from "./stage.js";
import { remember, settings, state } from "./state.js";
import { startWorklist } from "./worklist.js";

async function toggleBlind() {
  remember({ blind: !settings.blind });
  setPressed($("blind"), settings.blind);
  await refresh();
}

async function changeReader() {
  const before = settings.reader;
  await askForReader();
  if (settings.reader === before) return;
  forgetUpcoming();
  await restart();
}

act(async () => {
  state.setup = await get("review/setup");
  $("title").textContent = state.setup.name;
  $("title").title = state.setup.name;
  $("use").textContent = state.setup.use;
  $("blind").hidden = state.setup.scale === "none";
  setPressed($("blind"), settings.blind);
  await findReader();
  for (const start of [startStage, startAnswers, startHistory, startWorklist, startAgreement, startModels, startKeys]) start();
  $("next").onclick = () => act(skip);
  $("back").onclick = () => act(back);
  $("next-visit").onclick = () => act(() => open(state.film.next_visit));
  $("blind").onclick = () => act(toggleBlind);
  $("change-reader").onclick = () => act(changeReader);
  await restart();
});
