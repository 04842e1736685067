// Which resources has the program declared, and not yet been able to register?
//
// The SDK labels each promise that it waits for, to report leaks at exit. That is private, so any part may be missing.
// Other labels hold the values of inputs: nothing is taken from a label but what this pattern captures.

const { preferOwn, textAt } = require("./sources.js");

const UNREGISTERED = /^resolveURN\((resource:(.*)\[([^[\]]*)\])\)$/;
const FRAME = /^\s*at (?:.*? \()?(.+):(\d+):(\d+)\)?$/;

/**
 * @typedef {import("./sources.js").Sources} Sources
 * @typedef {import("./sources.js").Place} Place
 * @typedef {{_debugCtx?: unknown, _debugStackTrace?: unknown}} LabelledPromise
 * @typedef {{type: string, name: string, waits_for: "engine" | "inputs", place?: Place}} Resource
 */

/**
 * @param {Sources} sources
 * @returns {Resource[]} in the order of their declaration
 */
function waitingResources(sources) {
  const promises = labelledPromises();
  const labels = new Set(promises.map((promise) => String(promise._debugCtx)));
  /** @type {Resource[]} */
  const resources = [];
  for (const promise of promises) {
    const [, label, name, type] = UNREGISTERED.exec(String(promise._debugCtx)) ?? [];
    if (label === undefined || name === undefined || type === undefined) {
      continue;
    }
    resources.push({
      type,
      name,
      waits_for: labels.has(`monitor.registerResource(${label})`) ? "engine" : "inputs",
      place: declaration(String(promise._debugStackTrace), sources),
    });
  }
  return resources;
}

/** @returns {LabelledPromise[]} */
function labelledPromises() {
  /** @type {unknown} */
  const promises = Reflect.get(globalThis, "globalStore")?.leakCandidates;
  return promises instanceof Set ? [...promises] : [];
}

/**
 * @param {string} trace
 * @param {Sources} sources
 * @returns {Place | undefined} the `new` that made the resource, if the trace is long enough to reach it
 */
function declaration(trace, sources) {
  const places = trace.split("\n").map((frame) => {
    const [, file, line, column] = FRAME.exec(frame) ?? [];
    return file ? sources.placeOfFrame({ function: "", file, line: Number(line), column: Number(column) }) : undefined;
  });
  const own = places.filter((place) => place?.library === false);
  // A component's constructor is the user's code too, but it is the same for every instance.
  return own.find((place) => place && !/^super\b/.test(textAt(place))) ?? preferOwn(own);
}

module.exports = { waitingResources };
