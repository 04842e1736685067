// Remembers what the person has opened or closed. Everything else folds as the daemon suggests, so a stack that grows
// large folds by itself.

/** @type {Map<string, boolean>} Whether the person wants each fold open, by its name. */
const chosen = new Map();

/** @type {Map<string, boolean>} The choices made under the present filter, which end with it. */
const chosenInFilter = new Map();

/** @type {Map<string, boolean>} Whether each fold was open when it was last drawn. */
const drawn = new Map();

let filterText = "";

/**
 * Notes the folds that are no longer as they were drawn. That covers the mouse, the keyboard and the browser's own search.
 * @returns {boolean} whether there was one
 */
export function noteChoices() {
  let hasChosen = false;
  for (const fold of document.querySelectorAll("details")) {
    const name = fold.dataset.key ?? "";
    if (drawn.get(name) === fold.open) continue;
    hasChosen = true;
    drawn.set(name, fold.open);
    (filterText ? chosenInFilter : chosen).set(name, fold.open);
    // Someone who opens a run is reading its stack too.
    const stack = fold.parentElement?.closest("details")?.dataset.key;
    if (fold.open && stack && !filterText) chosen.set(stack, true);
  }
  return hasChosen;
}

/**
 * Prepares for drawing the sections.
 * @param {string} filter the words that now filter the page
 * @param {Set<string>} names of all the folds, filtered out or not
 * @returns {void}
 */
export function startDrawing(filter, names) {
  noteChoices();
  if (filter !== filterText) {
    chosenInFilter.clear();
    drawn.clear();
    filterText = filter;
  }
  for (const states of [chosen, chosenInFilter, drawn]) {
    for (const name of states.keys()) {
      if (!names.has(name)) states.delete(name);
    }
  }
}

/**
 * Decides whether a fold is drawn open.
 * @param {string} name
 * @param {{suggested: boolean, sought: boolean, hold: boolean}} reasons whether the daemon suggests that it be open, whether
 *   it holds what the filter seeks, and whether the page must keep still
 * @returns {boolean}
 */
export function decideOpen(name, { suggested, sought, hold }) {
  const unchosen = hold ? (drawn.get(name) ?? suggested) : suggested;
  const isOpen = chosenInFilter.get(name) ?? (sought || (chosen.get(name) ?? unchosen));
  drawn.set(name, isOpen);
  return isOpen;
}
