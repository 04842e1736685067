// Asks for page.json, which has all the wording, and keeps the page up to date with it.

import { copyCommand } from "./copy.js";
import { byId, element, fill, visible } from "./dom.js";
import { wordsOf } from "./filter.js";
import { noteChoices } from "./folds.js";
import { drawBadge, drawTile } from "./parts.js";
import { drawSections } from "./sections.js";

/** @import {Page} from "./types.js" */

const refreshMilliseconds = 1000;
/** A hidden tab shows only its title, and should cost the daemon next to nothing. */
const hiddenRefreshMilliseconds = 30000;
const timeoutMilliseconds = 5000;

const filter = /** @type {HTMLInputElement} */ (byId("filter"));

/** @type {{page: Page, time: Date} | undefined} */
let lastAnswer;

/** @returns {void} */
function redrawSections() {
  if (lastAnswer) drawSections(lastAnswer.page.sections, wordsOf(filter.value));
}

/**
 * @param {Page} page
 * @returns {void}
 */
function draw(page) {
  const notices = (page.notices ?? []).map((notice) => element("p", `notice ${notice.tone}`, notice.text));
  document.title = visible(page.tab);
  fill("outage", []);
  fill("host", [page.host && `on ${page.host}`]);
  fill("health", [drawBadge(page.health.text, page.health.tone)]);
  fill("scanned", [page.scanned]);
  fill("notices", notices);
  fill("totals", page.tiles.map(drawTile));
  fill("daemon", [page.footer.join(" · ")]);
}

/**
 * @param {boolean} refused is set when the daemon is there, and will not show its status
 * @returns {void}
 */
function drawOutage(refused) {
  const what = refused ? "reaperd refuses to show its status" : "reaperd does not answer";
  const when = lastAnswer ? ` What follows is from its last answer, at ${lastAnswer.time.toLocaleString()}.` : "";
  document.title = visible(["No answer", lastAnswer?.page.host, "reaperd"].filter(Boolean).join(" · "));
  fill("outage", [element("p", "", `${what}.${when} Trying again.`)]);
  fill("health", [drawBadge("no answer", "bad")]);
  fill("scanned", []);
}

/** @returns {Promise<void>} */
async function refresh() {
  // fetch refuses an address with a password in it, which a relative one would take from the page's.
  const address = new URL("page.json", location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(timeoutMilliseconds) }).catch(() => undefined);
  /** @type {Page | undefined} */
  const page = response?.ok ? await response.json().catch(() => undefined) : undefined;
  document.body.classList.toggle("offline", !page);
  if (page) {
    lastAnswer = { page, time: new Date() };
    draw(page);
  } else {
    drawOutage(response?.status === 401 || response?.status === 403);
  }
  redrawSections();
}

/** @returns {Promise<void>} */
function pause() {
  return new Promise((resolve) => {
    setTimeout(resolve, document.hidden ? hiddenRefreshMilliseconds : refreshMilliseconds);
    document.onvisibilitychange = () => resolve();
  });
}

/**
 * @param {MouseEvent} event
 * @returns {void}
 */
function onClick({ target }) {
  if (target instanceof HTMLButtonElement) {
    copyCommand(target).catch(reportError);
  } else if (target instanceof Element && target.closest(".tile[href]")) {
    // A tile counts everything, and the filter may be hiding its section.
    filter.value = "";
    redrawSections();
  }
}

/** @returns {void} */
function onToggle() {
  if (noteChoices()) redrawSections();
}

filter.addEventListener("input", redrawSections);
document.addEventListener("toggle", onToggle, { capture: true });
document.addEventListener("click", onClick);
for (;;) {
  await refresh().catch(reportError);
  await pause();
}
