// Files inside the hook's grants. A relative path starts from the config dir. Each error has a
// `code` as in Node.js, such as "ENOENT".

import * as host from "#host";
import { absolute, bytesOf, parentOf } from "./values.js";

/**
 * Each is a name or a number, and one that is left out stays as it is. A test in Node.js leaves
 * owners alone, so it needs no root.
 * @typedef {{user?: string | number, group?: string | number}} Owner
 */

/**
 * @param {string} path
 * @returns {Uint8Array}
 */
export function read(path) {
  return host.read(locate(path));
}

/** @param {string} path */
export function readText(path) {
  return new TextDecoder().decode(read(path));
}

/**
 * Replaces a file in one step, so that no reader sees half of it or a wider mode. It keeps its user
 * and its group, unless they are given.
 * @param {string} path
 * @param {string | Uint8Array} content
 * @param {number} mode
 * @param {Owner} [owner]
 */
export function write(path, content, mode, owner = {}) {
  host.write(locate(path), bytesOf(content), checked(mode, "write"), spelt(owner));
}

/**
 * Makes `path` a symbolic link to `target`, and replaces a link that is there in one step. Both
 * must lie inside `write` in policy.
 * @param {string} target
 * @param {string} path
 */
export function symlink(target, path) {
  host.symlink(target, locate(path));
}

/** A directory that the hook may write with no grant, and that is removed after the run. */
export function tempDir() {
  return host.environment().TMPDIR ?? "/tmp";
}

/**
 * Removes a file if it is there.
 * @param {string} path
 */
export function remove(path) {
  unlessAbsent(() => host.remove(locate(path)));
}

/** @param {string} path */
export function exists(path) {
  return unlessAbsent(() => host.isDirectory(locate(path))) !== undefined;
}

/**
 * The names in a directory, sorted.
 * @param {string} path
 * @returns {string[]}
 */
export function list(path) {
  return host.list(locate(path)).sort();
}

/**
 * Makes a directory with `mode`, and its ancestors with 0755. One that exists stays as it is.
 * @param {string} path
 * @param {number} mode
 */
export function createDir(path, mode) {
  const dir = locate(path);
  if (unlessAbsent(() => host.isDirectory(dir))) return;
  checked(mode, "createDir");
  createDir(parentOf(dir), 0o755);
  host.createDir(dir);
  setMode(dir, mode);
}

/**
 * Changes the mode of a file or directory.
 * @param {string} path
 * @param {number} mode
 */
export function setMode(path, mode) {
  host.setMode(locate(path), checked(mode, "setMode"));
}

/**
 * Changes the owner of one of the hook's own files or directories.
 * @param {string} path
 * @param {Owner} owner
 */
export function setOwner(path, owner) {
  host.setOwner(locate(path), spelt(owner));
}

/**
 * JavaScript would read a missing mode as 0, and "644" as a decimal number.
 * @param {number} mode
 * @param {string} caller
 */
function checked(mode, caller) {
  if (!Number.isInteger(mode)) throw new TypeError(`files.${caller} needs a mode, such as 0o750`);
  return mode & 0o777;
}

/** @param {Owner} owner */
function spelt({ user, group }) {
  return { user: user?.toString(), group: group?.toString() };
}

/** @param {string} path */
function locate(path) {
  return absolute(host.currentDir(), path);
}

/**
 * @template T
 * @param {() => T} work
 */
function unlessAbsent(work) {
  try {
    return work();
  } catch (error) {
    if (Object(error).code !== "ENOENT") throw error;
  }
}
