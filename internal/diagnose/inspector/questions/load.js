// Runs one question inside the program. The files arrive as text, so this stands in for Node's module loader.

/**
 * @typedef {{exports: unknown}} Module
 * @typedef {(name: string) => unknown} Require
 */

/**
 * @param {Record<string, (module: Module, require: Require) => void>} files by the name that requires them
 * @param {Require} requireBuiltIn
 * @param {string} question the name of a file that exports a function
 * @param {unknown} argument
 * @returns {unknown} the answer
 */
module.exports = function ask(files, requireBuiltIn, question, argument) {
  /** @type {Require} */
  function load(name) {
    const file = files[name];
    if (!file) {
      return requireBuiltIn(name);
    }
    /** @type {Module} */
    const loaded = { exports: {} };
    file(loaded, load);
    return loaded.exports;
  }
  const answer = /** @type {(argument: unknown) => unknown} */ (load(question));
  return answer(argument);
};
