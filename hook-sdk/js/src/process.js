// Native programs. The hook's policy must say `exec = "confined"` or `exec = "host"`. `argv` is
// the program and its arguments; no shell is involved, so they stay text.

import * as host from "#host";
import { bytesOf } from "./values.js";

/**
 * @typedef {object} Settings
 * @property {Record<string, string>} [env] Added to the environment that the host provides.
 * @property {string} [cwd] The config dir when absent.
 * @property {string | Uint8Array} [stdin]
 * @property {number} [timeout] Milliseconds, after which the program is killed.
 *
 * @typedef {object} Finished
 * @property {number} code The exit status, or minus the number of the signal that ended it.
 * @property {string} stdout
 * @property {string} stderr
 * @property {Uint8Array} stdoutBytes
 *
 * @typedef {"stream" | "capture" | "tee"} Output
 * @typedef {Omit<Settings, "stdin"> & {program: string, args: string[], stdin: Uint8Array}} Command
 */

/**
 * Runs a program and returns its status. Its output goes to the deployment's log and to Heat.
 * @param {string[]} argv
 * @param {Settings} [settings]
 */
export function run(argv, settings) {
  return start("stream", argv, settings).code;
}

/**
 * Runs a program and returns its output, which goes nowhere else.
 * @param {string[]} argv
 * @param {Settings} [settings]
 */
export function capture(argv, settings) {
  return start("capture", argv, settings);
}

/**
 * Like `run`, and also returns the last 4 MiB of each stream.
 * @param {string[]} argv
 * @param {Settings} [settings]
 */
export function tee(argv, settings) {
  return start("tee", argv, settings);
}

/**
 * @param {Output} output
 * @param {string[]} argv
 * @param {Settings} settings
 * @returns {Finished}
 */
function start(output, argv, settings = {}) {
  if (!Array.isArray(argv) || argv.length === 0) {
    throw new TypeError('give the program and its arguments as a list, such as ["ls", "-l"]');
  }
  const [program, ...args] = argv.map(String);
  const stdin = bytesOf(settings.stdin ?? "");
  const { code, stdout, stderr } = host.run({ ...settings, program, args, stdin }, output);
  const text = new TextDecoder();
  return { code, stdout: text.decode(stdout), stderr: text.decode(stderr), stdoutBytes: stdout };
}
