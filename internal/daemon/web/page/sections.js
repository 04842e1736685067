// Draws the sections with their cards, as far as the filter selects them.

import { element, fill, keyed } from "./dom.js";
import { matches, matchesInRows } from "./filter.js";
import { decideOpen, startDrawing } from "./folds.js";
import { whyOrderIsHeld } from "./interaction.js";
import { drawBadge, drawNote, drawTable } from "./parts.js";

/** @import {Content} from "./dom.js" */
/** @import {Block, Card, Section} from "./types.js" */

/**
 * What one drawing of a section goes by: its key, the filter's words, and whether the page must keep still.
 * @typedef {{section: string, words: string[], hold: boolean}} Drawing
 */

/**
 * A run can be in two sections at once, with a fold in each.
 * @param {string} section
 * @param {"stack" | "run"} kind
 * @param {string} key
 * @returns {string}
 */
function foldName(section, kind, key) {
  return `${section} ${kind} ${key}`;
}

/**
 * @param {Section[]} sections
 * @returns {Set<string>}
 */
function foldNames(sections) {
  /** @type {Set<string>} */
  const names = new Set();
  for (const section of sections) {
    for (const card of section.cards ?? []) {
      names.add(foldName(section.key, "stack", card.key));
      for (const block of card.blocks) names.add(foldName(section.key, "run", block.key));
    }
  }
  return names;
}

/**
 * @param {string} name
 * @param {boolean} isOpen
 * @param {Content[]} summary
 * @param {Content[]} content
 * @returns {HTMLElement}
 */
function drawFold(name, isOpen, summary, content) {
  const made = element("details", "", element("summary", "", ...summary), ...content);
  made.toggleAttribute("open", isOpen);
  return keyed(name, made);
}

/**
 * @param {Block} block
 * @param {Card} card whose title need not be said again
 * @param {Drawing} drawing
 * @returns {HTMLElement}
 */
function drawBlock(block, card, { section, words, hold }) {
  const head = [
    block.title === card.title ? "" : element("strong", "", block.title),
    block.operation && keyed("operation", element("span", "", block.operation)),
    drawBadge(block.state, block.tone),
    element("span", "quiet", [block.user, block.directory].filter(Boolean).join(" in ")),
    element("span", "totals", block.totals),
  ];
  const notes = (block.notes ?? []).map(drawNote);
  if (!block.rows) return keyed(block.key, element("div", "run", element("div", "head", ...head), ...notes));

  const name = foldName(section, "run", block.key);
  const isOpen = decideOpen(name, { suggested: !block.folded, sought: matchesInRows(block, words), hold });
  return keyed(block.key, element("div", "run", drawFold(name, isOpen, head, [drawTable(block.rows)]), ...notes));
}

/**
 * @param {Card} card
 * @param {Drawing} drawing
 * @returns {HTMLElement[]} none if the filter leaves nothing of it
 */
function drawCard(card, drawing) {
  const blocks = card.blocks.filter((block) => matches(block, drawing.words));
  const drawBlocks = () => blocks.map((block) => drawBlock(block, card, drawing));
  if (!card.title || blocks.length === 0) return drawBlocks();

  const summary = [
    element("strong", "", card.title),
    card.state && keyed("state", drawBadge(card.state, card.tone)),
    element("span", "quiet", blocks.length < card.blocks.length ? `${blocks.length} of ${card.blocks.length} match` : ""),
    element("span", "totals", card.totals),
  ];
  const name = foldName(drawing.section, "stack", card.key);
  const isOpen = decideOpen(name, { suggested: !card.folded, sought: drawing.words.length > 0, hold: drawing.hold });
  // A folded stack gets no rows, since thousands of them would be drawn again every second.
  const made = drawFold(name, isOpen, summary, isOpen ? drawBlocks() : []);
  made.className = "stack";
  return [made];
}

/**
 * @param {Section} section
 * @param {Drawing} drawing
 * @returns {HTMLElement[]} none if the filter leaves nothing of it
 */
function drawSection(section, drawing) {
  const cards = (section.cards ?? []).flatMap((card) => drawCard(card, drawing));
  const isFiltered = drawing.words.length > 0;
  if (isFiltered && cards.length === 0 && !section.limit) return [];
  // A section's notes are about all of it, and their command would end more than a filter shows.
  const notes = isFiltered ? [] : [...(section.notes ?? [])];
  if (section.limit) notes.push(section.limit);
  const heading = element("h2", "", section.title);
  const made = element("section", "", heading, element("div", "", ...notes.map(drawNote)), element("div", "", ...cards));
  made.id = section.key;
  return [keyed(section.key, made)];
}

/**
 * @param {Section[]} sections
 * @param {string[]} words of the filter
 * @returns {void}
 */
export function drawSections(sections, words) {
  const hint = whyOrderIsHeld();
  const hold = hint !== "";
  startDrawing(words.join(" "), foldNames(sections));
  const made = sections.flatMap((section) => drawSection(section, { section: section.key, words, hold }));
  if (words.length > 0 && !made.some((section) => section.querySelector(".run, .stack"))) {
    made.unshift(element("h2", "quiet", "Nothing matches the filter."));
  }
  const isOutOfOrder = fill("sections", made, hold);
  fill("held", isOutOfOrder ? [element("p", "", hint)] : []);
}
