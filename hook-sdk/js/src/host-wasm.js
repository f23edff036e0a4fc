// The host's functions inside the sandbox.

import * as files from "heatshield:hook/files@1.1.0";
import * as host from "heatshield:hook/host@1.1.0";
import * as programs from "heatshield:hook/process@1.1.0";
import * as units from "heatshield:hook/services@1.1.0";
import { getEnvironment } from "wasi:cli/environment@0.2.12";
import { Failure, RunError } from "./failure.js";
import { codeIn } from "./values.js";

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

/** The machine's host name. Policy must grant `exec`, or `read = ["/etc/hostname"]`. */
export function hostName() {
  return trying("get the host name", () => host.hostName());
}

/**
 * @param {string} path
 * @param {number} mode
 */
export function setMode(path, mode) {
  trying(`set the mode of "${path}"`, () => files.setMode(path, mode));
}

/**
 * @param {string} path
 * @param {object} owner
 */
export function setOwner(path, owner) {
  trying(`set the owner of "${path}"`, () => files.setOwner(path, owner));
}

/**
 * @param {string} path
 * @param {Uint8Array} content
 * @param {number} mode
 * @param {object} owner
 */
export function write(path, content, mode, owner) {
  trying(`write "${path}"`, () => files.write(path, content, mode, owner));
}

/**
 * @param {string} target
 * @param {string} path
 */
export function symlink(target, path) {
  trying(`make the link "${path}"`, () => files.symlink(target, path));
}

/**
 * @template T
 * @param {string} what
 * @param {() => T} call
 */
function trying(what, call) {
  try {
    return call();
  } catch (error) {
    const cause = String(Object(error).payload ?? error);
    throw Object.assign(new Error(`failed to ${what}: ${cause}`), { code: codeIn(cause) });
  }
}

/** @type {(action: string, unit: string) => void} */
export const control = (action, unit) => ofUnits(() => units.control(action, unit));
/** @type {() => void} */
export const daemonReload = () => ofUnits(() => units.daemonReload());
/** @type {(unit: string) => boolean} */
export const isActive = (unit) => ofUnits(() => units.isActive(unit));
/** @type {(unit: string) => boolean} */
export const isEnabled = (unit) => ofUnits(() => units.isEnabled(unit));

/**
 * @template T
 * @param {() => T} call
 */
function ofUnits(call) {
  try {
    return call();
  } catch (error) {
    const { payload } = Object(error);
    throw payload === undefined ? error : new Failure(payload);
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
