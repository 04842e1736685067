// What is the program stuck on? The answer has the form of report.Inspection.

const { Heap } = require("./heap.js");
const { handleHolders, timerHolders } = require("./holders.js");
const { waitingResources } = require("./resources.js");
const { Sources, preferOwn } = require("./sources.js");

/**
 * @typedef {import("./sources.js").Position} Position
 * @typedef {import("./sources.js").Place} Place
 * @typedef {{running?: Place, holders?: import("./holders.js").Holder[], resources?: import("./resources.js").Resource[]}} Answer
 */

/**
 * @param {Position[][]} stacks several answers of stack.js
 * @returns {Answer}
 */
module.exports = function stuck(stacks) {
  const heap = new Heap();
  try {
    const sources = new Sources(heap.scripts.values());
    const running = usualPlace(stacks, sources);
    if (running) {
      // While this code runs, everything else waits for it and is not to blame.
      return { running };
    }
    return {
      holders: [...timerHolders(heap, sources), ...handleHolders(heap, sources)],
      resources: waitingResources(sources),
    };
  } finally {
    heap.close();
  }
};

/**
 * @param {Position[][]} stacks
 * @param {Sources} sources
 * @returns {Place | undefined} the commonest line, if the program was running in most of the samples
 */
function usualPlace(stacks, sources) {
  const busy = stacks.filter((stack) => stack.length > 0);
  if (busy.length <= stacks.length / 2) {
    return undefined;
  }
  const places = busy
    .map((stack) => preferOwn(stack.map((frame) => sources.placeOf(frame))))
    .filter((place) => place !== undefined);
  /** @type {(place: Place) => number} */
  const samplesAt = (place) => places.filter((other) => other.file === place.file && other.line === place.line).length;
  return preferOwn([...places].sort((a, b) => samplesAt(b) - samplesAt(a)));
}
