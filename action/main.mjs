// The main step: it finds reaperd, and has it watch the later steps of the job.
import { spawnSync } from "node:child_process";
import { appendFileSync } from "node:fs";
import { dirname } from "node:path";
import { findProgram } from "./install.mjs";
import { fail, variable } from "./runner.mjs";

try {
  const { program, isOnPath } = await findProgram();
  const { status, error } = spawnSync(program, ["action", "start", "--runner", String(process.ppid)], { stdio: "inherit" });
  if (status !== 0) {
    throw error ?? new Error("reaperd could not start to watch this job; the log says why");
  }
  appendFileSync(variable("GITHUB_STATE"), `program=${program}\n`);
  if (!isOnPath) {
    appendFileSync(variable("GITHUB_PATH"), `${dirname(program)}\n`);
  }
} catch (error) {
  fail(error);
}
