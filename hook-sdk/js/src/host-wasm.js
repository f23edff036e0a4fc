// The host's functions inside the sandbox.

import * as modes from "heatshield:hook/files@1.0.0";
import * as host from "heatshield:hook/host@1.0.0";
import * as programs from "heatshield:hook/process@1.0.0";
import { getEnvironment } from "wasi:cli/environment@0.2.12";
import { RunError } from "./failure.js";

export * from "./wasi-files.js";

/** @returns {Record<string, string | undefined>} */
export function environment() {
  return Object.fromEntries(getEnvironment());
}

/** The host sets it to the config dir. */
export function currentDir() {
  return environment().PWD ?? "/";
}

/** @returns {Record<string, unknown> | undefined} */
export function document() {
  return JSON.parse(host.document());
}

/**
 * @param {string} path
 * @param {number} mode
 */
export function setMode(path, mode) {
  try {
    modes.setMode(path, mode);
  } catch (error) {
    throw new Error(`failed to set the mode of "${path}": ${Object(error).payload ?? error}`);
  }
}

/**
 * @param {string} path
 * @param {number} mode
 */
export function create(path, mode) {
  try {
    modes.create(path, mode);
  } catch (error) {
    throw new Error(`failed to create "${path}": ${Object(error).payload ?? error}`);
  }
}

/**
 * @param {import("./process.js").Command} command
 * @param {import("./process.js").Output} output
 * @returns {{code: number, stdout: Uint8Array, stderr: Uint8Array}}
 */
export function run({ program, args, env = {}, cwd, stdin, timeout }, output) {
  const command = {
    program,
    args,
    env: Object.entries(env).map(([name, value]) => [name, String(value)]),
    cwd,
    stdin,
    capture: output === "capture",
    timeoutMs: timeout === undefined ? undefined : BigInt(Math.round(timeout)),
  };
  try {
    return output === "tee" ? programs.tee(command) : programs.run(command);
  } catch (error) {
    const { payload } = Object(error);
    throw payload ? new RunError(payload.tag, payload.val) : error;
  }
}
