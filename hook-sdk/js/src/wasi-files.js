// What Node.js has in `node:fs`, on wasi:filesystem. Paths are absolute.

import { getDirectories } from "wasi:filesystem/preopens@0.2.12";

/** @import { Descriptor } from "wasi:filesystem/preopens@0.2.12" */

const CHUNK = 1 << 16;
const FOLLOW = { symlinkFollow: true };

/** @type {Record<string, string>} */
const CODES = {
  access: "EACCES",
  exist: "EEXIST",
  "is-directory": "EISDIR",
  "no-entry": "ENOENT",
  "not-directory": "ENOTDIR",
  "not-permitted": "EPERM",
};

/** @type {[Descriptor, string][] | undefined} Deepest first. Unknown while the hook is built. */
let grants;

/**
 * Calls `work` with the deepest grant that holds `path`, and the way from there.
 * @template T
 * @param {string} path
 * @param {(dir: Descriptor, rest: string) => T} work
 */
function at(path, work) {
  grants ??= getDirectories().sort(([, a], [, b]) => b.length - a.length);
  const grant = grants.find(([, base]) => base === "/" || `${path}/`.startsWith(`${base}/`));
  if (!grant) throw new Error(`no grant holds "${path}"`);
  try {
    return work(grant[0], path.slice(grant[1].length).replace(/^\//, "") || ".");
  } catch (error) {
    const { payload } = Object(error);
    if (!payload) throw error;
    throw Object.assign(new Error(`${payload}: "${path}"`), { code: CODES[payload] ?? "EIO" });
  }
}

/**
 * Handles are limited, so none waits for the garbage collector.
 * @template {object} Handle
 * @template T
 * @param {Handle} handle
 * @param {(handle: Handle) => T} work
 */
function using(handle, work) {
  try {
    return work(handle);
  } finally {
    Object(handle)[Object(Symbol).dispose ?? Symbol.for("dispose")]();
  }
}

/**
 * @template T
 * @param {string} path
 * @param {{read?: boolean, write?: boolean}} access
 * @param {(file: Descriptor) => T} work
 */
function opened(path, access, work) {
  return at(path, (dir, rest) => using(dir.openAt(FOLLOW, rest, {}, access), work));
}

/** @param {string} path */
export function read(path) {
  return opened(path, { read: true }, (file) => {
    const chunks = [];
    let size = 0;
    for (let ended = false; !ended; ) {
      const [chunk, end] = file.read(BigInt(CHUNK), BigInt(size));
      chunks.push({ chunk, offset: size });
      size += chunk.length;
      ended = end;
    }
    const bytes = new Uint8Array(size);
    for (const { chunk, offset } of chunks) bytes.set(chunk, offset);
    return bytes;
  });
}

/** @param {string} path */
export function list(path) {
  return opened(path, { read: true }, (dir) =>
    using(dir.readDirectory(), (entries) => {
      const names = [];
      for (let entry = entries.readDirectoryEntry(); entry; entry = entries.readDirectoryEntry()) {
        names.push(entry.name);
      }
      return names;
    }),
  );
}

/** @param {string} path */
export function isDirectory(path) {
  return at(path, (dir, rest) => dir.statAt(FOLLOW, rest).type === "directory");
}

/** @param {string} path */
export function createDir(path) {
  at(path, (dir, rest) => dir.createDirectoryAt(rest));
}

/** @param {string} path */
export function remove(path) {
  at(path, (dir, rest) => dir.unlinkFileAt(rest));
}
