const copiedMilliseconds = 2000;

/**
 * Copies the command that stands before a button.
 * @param {HTMLButtonElement} button
 * @returns {Promise<void>}
 */
export async function copyCommand(button) {
  const code = /** @type {HTMLElement} */ (button.previousElementSibling);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // A page served over plain HTTP from another host gets no clipboard.
    getSelection()?.selectAllChildren(code);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => {
    button.textContent = "Copy";
  }, copiedMilliseconds);
}
