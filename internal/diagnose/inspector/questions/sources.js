// Leads from a position in the code that runs to the line that a person wrote. Files are read here, inside the program,
// so that reaperd never opens a path that another user's process has named.

const fs = require("node:fs");
const { SourceMap } = require("node:module");
const path = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");

/**
 * @typedef {{function: string, file: string, line: number, column: number}} Position Lines and columns start at 1.
 * @typedef {Position & {library: boolean}} Place A position in a source file.
 */

class Sources {
  /** @type {Map<string, string>} the URL of each script's source map, by the script's path */
  #mapURLs = new Map();

  /** @type {Map<string, SourceMap | undefined>} by the script's path */
  #maps = new Map();

  /** @type {Map<string, string | undefined> | undefined} by the source's path; read when first needed */
  #bundledTexts;

  /** @param {Iterable<import("./heap.js").Script>} scripts */
  constructor(scripts) {
    for (const script of scripts) {
      if (script.sourceMapURL) {
        this.#mapURLs.set(pathOf(script.url), script.sourceMapURL);
      }
    }
  }

  /**
   * @param {Position | undefined} position in the code that runs
   * @returns {Place | undefined} nothing for code that has no file, such as Node's own
   */
  placeOf(position) {
    const file = pathOf(position?.file ?? "");
    if (!position || !path.isAbsolute(file)) {
      return undefined;
    }
    const map = this.#mapOf(file);
    const entry = map?.findEntry(position.line - 1, position.column - 1);
    if (!map || !entry || !("originalSource" in entry)) {
      return place({ ...position, file });
    }
    return this.#placeInSource({
      function: position.function,
      file: sourcePath(file, entry.originalSource),
      line: entry.originalLine + 1,
      column: entry.originalColumn + 1,
    });
  }

  /**
   * The text of a stack trace is already mapped under ts-node, and not under tsx. Nothing says which, but tsx puts a
   * whole file on one line, so its columns lie beyond the end of that line in the source.
   * @param {Position} position from the text of a stack trace
   * @returns {Place | undefined}
   */
  placeOfFrame(position) {
    const asGiven = { ...position, file: pathOf(position.file) };
    if (!path.isAbsolute(asGiven.file)) {
      return undefined;
    }
    // A source that is not a script itself is part of a bundle, so the trace has been mapped.
    const mapped = this.#placeInSource(asGiven);
    return !this.#mapURLs.has(asGiven.file) || textAt(mapped) !== "" ? mapped : this.placeOf(position);
  }

  /**
   * A bundler's plugin may put lines before a file, as SST does with its imports. A map then counts those too.
   * @param {Position} position as a source map gives it
   * @returns {Place}
   */
  #placeInSource(position) {
    const found = place(position);
    const bundled = found.library ? undefined : this.#bundledText(position.file);
    const written = bundled ? readText(position.file) : "";
    if (!bundled || !written || !bundled.endsWith(written)) {
      return found;
    }
    const linesBefore = bundled.slice(0, -written.length).split("\n").length - 1;
    return { ...found, line: Math.max(1, found.line - linesBefore) };
  }

  /**
   * @param {string} source
   * @returns {string | undefined} its text as the map of some script has it
   */
  #bundledText(source) {
    this.#bundledTexts ??= this.#readBundledTexts();
    return this.#bundledTexts.get(source);
  }

  /** @returns {Map<string, string | undefined>} */
  #readBundledTexts() {
    /** @type {Map<string, string | undefined>} */
    const texts = new Map();
    // The maps of packages are many, and hold none of the user's files.
    const scripts = [...this.#mapURLs.keys()].filter((script) => !script.includes("/node_modules/"));
    for (const script of scripts) {
      const payload = this.#mapOf(script)?.payload;
      for (const [i, name] of payload?.sources.entries() ?? []) {
        texts.set(sourcePath(script, name), payload?.sourcesContent?.[i]);
      }
    }
    return texts;
  }

  /**
   * @param {string} file
   * @returns {SourceMap | undefined}
   */
  #mapOf(file) {
    const url = this.#mapURLs.get(file);
    if (url && !this.#maps.has(file)) {
      this.#maps.set(file, readMap(file, url));
    }
    return this.#maps.get(file);
  }
}

/**
 * @param {string} file the script
 * @param {string} url
 * @returns {SourceMap | undefined} nothing if it is missing or damaged
 */
function readMap(file, url) {
  try {
    if (url.startsWith("data:")) {
      return new SourceMap(JSON.parse(Buffer.from(url.slice(url.indexOf(",") + 1), "base64").toString()));
    }
    return new SourceMap(JSON.parse(fs.readFileSync(new URL(url, pathToFileURL(file)), "utf8")));
  } catch {
    return undefined;
  }
}

/**
 * @param {string} name a path or a URL
 * @returns {string}
 */
function pathOf(name) {
  return name.startsWith("file:///") ? fileURLToPath(name) : name;
}

/**
 * @param {string} script
 * @param {string} name of a source in that script's map
 * @returns {string}
 */
function sourcePath(script, name) {
  return path.resolve(path.dirname(script), pathOf(name));
}

/**
 * Packages live in node_modules, and the code that a tool generates lives in a hidden folder, such as .sst.
 * @param {Position} position
 * @returns {Place}
 */
function place(position) {
  const folders = path.dirname(path.relative(process.cwd(), position.file)).split(path.sep);
  const library = folders.some((name) => name === "node_modules" || /^\.[^.]/.test(name));
  return { ...position, library };
}

/**
 * The text can hold a secret, and must never be part of an answer.
 * @param {Position} position
 * @returns {string} the rest of the line, or nothing if the file has no such position
 */
function textAt(position) {
  const line = readText(position.file).split("\n")[position.line - 1] ?? "";
  return line.slice(position.column - 1);
}

/**
 * @param {string} file
 * @returns {string} nothing if it cannot be read
 */
function readText(file) {
  try {
    return fs.readFileSync(file, "utf8");
  } catch {
    return "";
  }
}

/**
 * @param {(Place | undefined)[]} places
 * @returns {Place | undefined} the first in the user's own code, or else the first
 */
function preferOwn(places) {
  const known = places.filter((candidate) => candidate !== undefined);
  return known.find((candidate) => !candidate.library) ?? known[0];
}

module.exports.Sources = Sources;
module.exports.preferOwn = preferOwn;
module.exports.textAt = textAt;
