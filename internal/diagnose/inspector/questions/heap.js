// Looks into the program's heap through an inspector session of its own, so that nothing but answers leaves the process.

const inspector = require("node:inspector");

/**
 * @typedef {import("node:inspector").Runtime.RemoteObject} RemoteObject
 * @typedef {import("node:inspector").Debugger.ScriptParsedEventDataType} Script
 * @typedef {import("node:inspector").Debugger.Location} Location
 * @typedef {import("./sources.js").Position} Position
 */

// Values pass between this code and the session through a global of this name.
const HANDOVER = "__reaperdHandover";

class Heap {
  #session = new inspector.Session();

  /** @type {Map<string, Script>} by ID */
  scripts = new Map();

  constructor() {
    this.#session.connect();
    this.#session.on("Debugger.scriptParsed", ({ params }) => this.scripts.set(params.scriptId, params));
    this.#post("Debugger.enable", {});
  }

  close() {
    this.#session.disconnect();
    Reflect.deleteProperty(globalThis, HANDOVER);
  }

  /**
   * @param {object} prototype
   * @returns {unknown[]} every object that inherits from it
   */
  instancesOf(prototype) {
    const found = /** @type {{objects: RemoteObject}} */ (
      this.#post("Runtime.queryObjects", { prototypeObjectId: this.#idOf(prototype) })
    );
    this.#post("Runtime.callFunctionOn", {
      objectId: found.objects.objectId,
      functionDeclaration: `function () { globalThis.${HANDOVER} = this; }`,
    });
    return Reflect.get(globalThis, HANDOVER);
  }

  /**
   * @param {unknown} callback
   * @returns {Position | undefined} nothing for a function that is built into V8, such as a promise's resolve
   */
  definitionOf(callback) {
    if (typeof callback !== "function") {
      return undefined;
    }
    const location = this.#locationOf(this.#idOf(callback));
    const script = location && this.scripts.get(location.scriptId);
    if (!script) {
      return undefined;
    }
    return {
      function: callback.name.replace(/^(bound )+/, ""),
      file: script.url,
      line: location.lineNumber + 1,
      column: (location.columnNumber ?? 0) + 1,
    };
  }

  /**
   * @param {string | undefined} objectId of a function
   * @returns {Location | undefined}
   */
  #locationOf(objectId) {
    const { internalProperties = [] } = /** @type {import("node:inspector").Runtime.GetPropertiesReturnType} */ (
      this.#post("Runtime.getProperties", { objectId, ownProperties: true })
    );
    const boundTo = internalProperties.find(({ name }) => name === "[[TargetFunction]]");
    if (boundTo) {
      return this.#locationOf(boundTo.value?.objectId);
    }
    return internalProperties.find(({ name }) => name === "[[FunctionLocation]]")?.value?.value;
  }

  /**
   * @param {object} value
   * @returns {string | undefined} the session's name for it
   */
  #idOf(value) {
    Reflect.set(globalThis, HANDOVER, value);
    const evaluated = /** @type {{result: RemoteObject}} */ (this.#post("Runtime.evaluate", { expression: HANDOVER }));
    return evaluated.result.objectId;
  }

  /**
   * A session on the program's own thread answers before `post` returns.
   * @param {string} method
   * @param {object} params
   * @returns {unknown}
   */
  #post(method, params) {
    /** @type {object | undefined} */
    let answer;
    this.#session.post(method, params, (_error, result) => {
      answer = result;
    });
    if (!answer) {
      throw new Error(`${method} failed`);
    }
    return answer;
  }
}

module.exports.Heap = Heap;
