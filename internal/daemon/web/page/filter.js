// Decides what the words in the filter box select.

/** @import {Block, Row} from "./types.js" */

/**
 * @param {string} text as it was typed
 * @returns {string[]}
 */
export function wordsOf(text) {
  return text.toLowerCase().split(/\s+/).filter(Boolean);
}

/**
 * @param {Block} block
 * @returns {string} what is in sight while the block is folded
 */
function outerText(block) {
  const notes = (block.notes ?? []).map((note) => note.text);
  return [block.title, block.operation, block.state, block.user, block.directory, ...notes].join(" ").toLowerCase();
}

/**
 * @param {Row} row
 * @returns {string}
 */
function rowText(row) {
  return [row.pid, row.word, row.what, row.signal, row.why, row.next].join(" ").toLowerCase();
}

/**
 * @param {Block} block
 * @param {string[]} words
 * @returns {boolean} whether it has every word
 */
export function matches(block, words) {
  if (words.length === 0) return true;
  const text = [outerText(block), ...(block.rows ?? []).map(rowText)].join(" ");
  return words.every((word) => text.includes(word));
}

/**
 * Someone who looks for a pid or a reason wants to see its row.
 * @param {Block} block which matches
 * @param {string[]} words
 * @returns {boolean} whether the block must be open to show why it matches
 */
export function matchesInRows(block, words) {
  const outer = outerText(block);
  const isPid = (/** @type {string} */ word) => block.rows?.some((row) => String(row.pid) === word);
  return words.some((word) => !outer.includes(word) || isPid(word));
}
