// The host's functions in Node.js, so that hooks can be unit-tested natively.

import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { constants } from "node:os";
import process from "node:process";
import { Failure, RunError } from "./failure.js";
import { absolute } from "./values.js";

export {
  chmodSync as setMode,
  mkdirSync as createDir,
  readdirSync as list,
  readFileSync as read,
  unlinkSync as remove,
} from "node:fs";
export { hostname as hostName } from "node:os";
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
 * @param {object} _owner
 */
export function setOwner(path, _owner) {
  fs.statSync(path);
}

/**
 * @param {string} path
 * @param {Uint8Array} content
 * @param {number} mode
 * @param {object} _owner
 */
export function write(path, content, mode, _owner) {
  const draft = absolute(path, `../.heatshield-draft-${randomUUID()}`);
  try {
    fs.writeFileSync(draft, content, { flag: "wx", mode: 0o600 });
    fs.chmodSync(draft, mode);
    fs.renameSync(draft, path);
  } finally {
    fs.rmSync(draft, { force: true });
  }
}

/**
 * @param {string} target
 * @param {string} path
 */
export function symlink(target, path) {
  if (fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) fs.unlinkSync(path);
  fs.symlinkSync(target, path);
}

/**
 * A unit test must not restart the services of the machine that it runs on.
 * @type {(...words: string[]) => never}
 */
const noHost = () => {
  throw new Failure("units can be reached only under heatshield; use `heatshield hook run`");
};

/** @type {(action: string, unit: string) => void} */
export const control = noHost;
/** @type {() => void} */
export const daemonReload = noHost;
/** @type {(unit: string) => boolean} */
export const isActive = noHost;
/** @type {(unit: string) => boolean} */
export const isEnabled = noHost;

/**
 * @param {import("./process.js").Command} command
 * @param {import("./process.js").Output} output
 * @returns {{code: number, stdout: Uint8Array, stderr: Uint8Array}}
 */
export function run({ program, args, env, cwd, stdin, timeout }, output) {
  const settings = { env: { ...process.env, ...env }, cwd, input: stdin, timeout };
  const done = spawnSync(program, args, {
    ...settings,
    maxBuffer: Infinity,
    killSignal: "SIGKILL",
  });
  const cause = Object(done.error).code;
  if (cause === "ENOENT" && cwd && !fs.existsSync(cwd))
    throw new RunError("failed", `failed to run ${program}: its directory ${cwd} does not exist`);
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
