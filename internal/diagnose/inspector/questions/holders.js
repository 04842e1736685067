// What keeps the program's event loop from ending?

const { ChildProcess } = require("node:child_process");
const { EventEmitter } = require("node:events");
const net = require("node:net");
const timers = require("node:timers");
const { preferOwn } = require("./sources.js");

/**
 * @typedef {import("./heap.js").Heap} Heap
 * @typedef {import("./sources.js").Sources} Sources
 * @typedef {import("./sources.js").Place} Place
 * @typedef {{kind: string, place?: Place, every_seconds?: number, port?: number, pid?: number}} Holder
 * @typedef {{hasRef(): boolean, _onTimeout?: unknown, _destroyed?: boolean, _repeat?: number | null}} Timeout
 */

/**
 * @param {Heap} heap
 * @param {Sources} sources
 * @returns {Holder[]}
 */
function timerHolders(heap, sources) {
  const specimen = timers.setTimeout(() => {}, 0);
  timers.clearTimeout(specimen);
  const all = /** @type {Timeout[]} */ (heap.instancesOf(Object.getPrototypeOf(specimen)));
  return all
    .filter((timer) => timer._onTimeout && !timer._destroyed && timer.hasRef())
    .map((timer) => ({
      kind: "timer",
      place: sources.placeOf(heap.definitionOf(timer._onTimeout)),
      every_seconds: (timer._repeat ?? 0) / 1000,
    }));
}

/**
 * A handle does not know where it was made, so it is placed by the functions that listen to it.
 * @param {Heap} heap
 * @param {Sources} sources
 * @returns {Holder[]}
 */
function handleHolders(heap, sources) {
  /** @type {object[]} */
  const handles = Reflect.get(process, "_getActiveHandles")?.() ?? [];
  /** @type {Holder[]} */
  const holders = [];
  for (const handle of handles) {
    const place = preferOwn(listenersOf(handle).map((listener) => sources.placeOf(heap.definitionOf(listener))));
    const holder = { ...describe(handle), place };
    // Every program has sockets for its output and its engine. The others, and children, show from outside.
    const showsFromOutside = holder.kind === "connection" || holder.kind === "child";
    if (!showsFromOutside || place?.library === false) {
      holders.push(holder);
    }
  }
  return holders;
}

/**
 * @param {object} handle
 * @returns {unknown[]} with the handlers of errors last, since they say least of what the handle is for
 */
function listenersOf(handle) {
  if (!(handle instanceof EventEmitter)) {
    return [];
  }
  const events = handle.eventNames().filter((event) => event !== "error");
  return [...events, "error"].flatMap((event) => handle.listeners(event));
}

/**
 * @param {object} handle
 * @returns {Holder}
 */
function describe(handle) {
  if (handle instanceof net.Server) {
    const address = handle.address();
    return { kind: "server", port: typeof address === "object" ? address?.port : undefined };
  }
  if (handle instanceof net.Socket) {
    return { kind: "connection", port: handle.remotePort };
  }
  if (handle instanceof ChildProcess) {
    return { kind: "child", pid: handle.pid };
  }
  const name = handle.constructor.name;
  if (name.endsWith("Watcher")) {
    return { kind: "watcher" };
  }
  return { kind: name === "MessagePort" ? "worker" : "other" };
}

module.exports = { timerHolders, handleHolders };
