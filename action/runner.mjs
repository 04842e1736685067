// What the steps need of the runner.

/**
 * Returns a variable that every runner sets.
 * @param {string} name
 */
export function variable(name) {
  const value = process.env[name];
  if (!value) {
    throw new Error(`$${name} is not set, so this is not a GitHub Actions runner`);
  }
  return value;
}

/**
 * Makes the step fail, with an annotation.
 * @param {unknown} error
 */
export function fail(error) {
  const message = error instanceof Error ? error.message : String(error);
  const escaped = message.replaceAll("%", "%25").replaceAll("\r", "%0D").replaceAll("\n", "%0A");
  console.log(`::error title=reaperd::${escaped}`);
  process.exitCode = 1;
}
