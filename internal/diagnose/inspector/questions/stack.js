// What is the program running at this moment? The inspector interrupts running code to evaluate a question, so the
// program's own frames lie below the question's. An idle program has none.

/** @typedef {import("./sources.js").Position} Position */

/** @returns {Position[]} the innermost frame first */
module.exports = function stack() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.stackTraceLimit = 100;
    Error.prepareStackTrace = (_error, sites) => sites;
    const sites = /** @type {NodeJS.CallSite[]} */ (/** @type {unknown} */ (new Error().stack));
    return sites.map(positionOf).filter((position) => position.file !== "");
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
    Error.stackTraceLimit = stackTraceLimit;
  }
};

/**
 * @param {NodeJS.CallSite} site
 * @returns {Position}
 */
function positionOf(site) {
  return {
    function: site.getFunctionName() ?? "",
    file: site.getFileName() ?? "",
    line: site.getLineNumber() ?? 1,
    column: site.getColumnNumber() ?? 1,
  };
}
