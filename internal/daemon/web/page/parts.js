// Draws the small parts of the page, none of which has any state.

import { element, keyed } from "./dom.js";

/** @import {Content} from "./dom.js" */
/** @import {Note, Row, Tile} from "./types.js" */

const deepestIndent = 8;

/**
 * @param {string} word
 * @param {string} [tone]
 * @returns {HTMLElement}
 */
export function drawBadge(word, tone = "") {
  return element("span", `badge ${tone}`, word);
}

/**
 * The wording is shared with the terminal, which sets a command's name between backticks.
 * @param {string} [text]
 * @returns {Content[]}
 */
function prose(text = "") {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 === 0 ? part : element("kbd", "", part)));
}

/**
 * @param {Note} note
 * @returns {HTMLElement}
 */
export function drawNote({ text, command, tone = "" }) {
  const copyable = command && element("span", "command", element("code", "", command), element("button", "", "Copy"));
  return keyed(command ?? "", element("p", `note ${tone}`, element("span", "", ...prose(text)), copyable));
}

/**
 * @param {Tile} tile
 * @returns {HTMLElement}
 */
export function drawTile({ section, label, count, detail, tone }) {
  const made = element("a", "tile", element("span", "", label), element("strong", count ? tone : "", String(count)), detail);
  if (section) made.setAttribute("href", `#${section}`);
  return made;
}

/**
 * @param {Row} row
 * @returns {[label: string, className: string, ...content: Content[]][]}
 */
function cellsOf(row) {
  const isAction = Boolean(row.time);
  return [
    [isAction ? "Outcome" : "Verdict", "word", drawBadge(row.word, row.tone)],
    ["What", "what", element("div", row.depth ? "branch" : "", row.what)],
    ["PID", "number", row.pid ? String(row.pid) : ""],
    isAction ? ["Time", "number", row.time] : ["Age", "number", row.age],
    isAction ? ["Signal", "number", row.signal] : ["CPU", "number", row.cpu],
    ["Memory", "number", row.memory],
    ["Why", "why", element("div", "", ...prose(row.why)), row.next && element("div", "next", ...prose(row.next))],
  ];
}

/**
 * @param {Row} row
 * @returns {HTMLElement}
 */
function drawRow(row) {
  const made = element("tr", row.depth ? "below" : "");
  for (const [label, className, ...content] of cellsOf(row)) {
    const cell = element("td", className, ...content);
    cell.dataset.label = label;
    made.append(cell);
  }
  made.style.setProperty("--depth", String(Math.min(row.depth ?? 0, deepestIndent)));
  return keyed(row.pid, made);
}

/**
 * @param {Row[]} rows
 * @returns {HTMLElement}
 */
export function drawTable(rows) {
  const headings = (rows[0] ? cellsOf(rows[0]) : []).map(([label, className]) => element("th", className, label));
  return element("table", "", element("thead", "", element("tr", "", ...headings)), element("tbody", "", ...rows.map(drawRow)));
}
