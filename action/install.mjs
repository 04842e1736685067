// Finds reaperd on PATH, or else downloads the release of the Action's tag, or else builds the Action's own source.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdtempSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { variable } from "./runner.mjs";

const programs = ["reaperd", "reaperd-remote"];

/** @returns {Promise<{program: string, isOnPath: boolean}>} */
export async function findProgram() {
  if (process.platform !== "linux" && process.platform !== "darwin") {
    throw new Error(`reaperd runs on Linux and macOS, and not on ${process.platform}`);
  }
  const installed = findOnPath();
  if (installed) {
    return { program: installed, isOnPath: true };
  }
  // The runner empties this folder after each job, so no job can leave a program for another.
  const folder = mkdtempSync(join(variable("RUNNER_TEMP"), "reaperd-"));
  if (!(await download(folder))) {
    build(folder);
  }
  return { program: join(folder, "reaperd"), isOnPath: false };
}

/** Returns the first reaperd on PATH, unless that is too old to have the Action's commands. */
function findOnPath() {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(isAbsolute);
  const program = folders.map((folder) => join(folder, "reaperd")).find(existsSync);
  if (program && spawnSync(program, ["action"]).status !== 0) {
    console.log("The reaperd on PATH is too old for this Action.");
    return undefined;
  }
  return program;
}

/**
 * Unpacks the release into the folder, and reports whether there is one. A release that fails its check is an error.
 * @param {string} folder
 */
async function download(folder) {
  const tag = process.env.GITHUB_ACTION_REF ?? "";
  const repository = process.env.GITHUB_ACTION_REPOSITORY;
  if (!repository || !/^v\d+\.\d+\.\d+(-[\w.-]+)?$/.test(tag)) {
    return false;
  }
  const release = `${variable("GITHUB_SERVER_URL")}/${repository}/releases/download/${tag}`;
  const checksums = await get(`${release}/checksums.txt`);
  const name = `reaperd_${tag.slice(1)}_${process.platform}_${process.arch === "x64" ? "amd64" : process.arch}.tar.gz`;
  const archive = checksums && (await get(`${release}/${name}`));
  if (!checksums || !archive) {
    console.log(`There is no ${name} in a release of ${repository}.`);
    return false;
  }
  const checksum = createHash("sha256").update(archive).digest("hex");
  if (!checksums.toString().split("\n").includes(`${checksum}  ${name}`)) {
    throw new Error(`${name} does not match its checksum, so it was not used`);
  }
  run("tar", ["-xzf", "-", "-C", folder, ...programs], { input: archive, stdio: ["pipe", "inherit", "inherit"] });
  console.log(`Downloaded ${name} and verified its checksum.`);
  return true;
}

/**
 * Returns nothing if the server has no such file. It tries again after any other failure.
 * @param {string} url
 */
async function get(url) {
  const attempts = 3;
  let failure = "";
  for (let attempt = 0; attempt < attempts; attempt++) {
    await new Promise((resolve) => setTimeout(resolve, attempt * 1000));
    try {
      const response = await fetch(url, { signal: AbortSignal.timeout(120_000) });
      if (response.status === 404) {
        return undefined;
      }
      if (response.ok) {
        return Buffer.from(await response.arrayBuffer());
      }
      failure = `status ${response.status}`;
    } catch (error) {
      failure = String(error instanceof Error && error.cause ? error.cause : error);
    }
  }
  throw new Error(`cannot download ${url}: ${failure}`);
}

/** @param {string} folder */
function build(folder) {
  if (spawnSync("go", ["version"]).status !== 0) {
    throw new Error(
      "there is no reaperd on PATH, no release for this ref, and no Go to build one; add actions/setup-go before this step",
    );
  }
  console.log("Building reaperd, which takes some minutes.");
  const packages = programs.map((program) => `./cmd/${program}`);
  // The job's own settings for Go may be for another platform, another workspace or an older toolchain.
  const env = { ...process.env, CGO_ENABLED: "0", GOOS: "", GOARCH: "", GOWORK: "off", GOTOOLCHAIN: "auto" };
  const source = fileURLToPath(new URL("..", import.meta.url));
  run("go", ["build", "-buildvcs=false", "-o", `${folder}/`, ...packages], { cwd: source, env, stdio: "inherit" });
}

/**
 * @param {string} command
 * @param {string[]} args
 * @param {import("node:child_process").SpawnSyncOptions} options
 */
function run(command, args, options) {
  const { status, error } = spawnSync(command, args, options);
  if (status !== 0) {
    throw error ?? new Error(`${command} has failed; the log says why`);
  }
}
