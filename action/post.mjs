// The post step, which runs however the job has ended.
import { spawnSync } from "node:child_process";
import { fail } from "./runner.mjs";

// There is none if the main step has failed.
const program = process.env.STATE_program;
if (program) {
  const { status, error } = spawnSync(program, ["action", "finish"], { stdio: "inherit" });
  if (status !== 0) {
    fail(error ?? new Error("reaperd could not finish, so a stack may still be locked; the log says why"));
  }
}
