// The host's functions in Node.js, so that hooks can be unit-tested natively.

import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { constants } from "node:os";
import process from "node:process";
import { RunError } from "./failure.js";

export {
  chmodSync as setMode,
  mkdirSync as createDir,
  readdirSync as list,
  readFileSync as read,
  renameSync as rename,
  unlinkSync as remove,
  writeFileSync as fill,
} from "node:fs";
export { cwd as currentDir } from "node:process";

/**
 * The variables that the manifest names and policy shows.
 * @returns {Record<string, string | undefined>}
 */
export function environment() {
  return { ...process.env };
}

/**
 * No Heat has sent one.
 * @returns {Record<string, unknown> | undefined}
 */
export function document() {
  return undefined;
}

/** @param {string} path */
export function isDirectory(path) {
  return fs.statSync(path).isDirectory();
}

/**
 * @param {string} path
 * @param {number} mode
 */
export function create(path, mode) {
  fs.writeFileSync(path, "", { flag: "wx", mode });
  fs.chmodSync(path, mode);
}

/**
 * @param {import("./process.js").Command} command
 * @param {import("./process.js").Output} output
 * @returns {{code: number, stdout: Uint8Array, stderr: Uint8Array}}
 */
export function run({ program, args, env, cwd, stdin, timeout }, output) {
  const settings = { env: { ...process.env, ...env }, cwd, input: stdin, timeout };
  const done = spawnSync(program, args, { ...settings, maxBuffer: Infinity });
  const cause = Object(done.error).code;
  if (cause === "ENOENT") throw new RunError("not-found", `${program} is not installed`);
  if (cause === "ETIMEDOUT") throw new RunError("timed-out");
  if (cause && cause !== "EPIPE")
    throw new RunError("failed", `failed to run ${program}: ${cause}`);
  if (output !== "capture") {
    process.stdout.write(done.stdout);
    process.stderr.write(done.stderr);
  }
  const code = done.signal ? -constants.signals[done.signal] : Number(done.status);
  return { code, stdout: done.stdout, stderr: done.stderr };
}
