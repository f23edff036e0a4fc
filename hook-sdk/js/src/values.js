// Paths and bytes, for which the sandbox's engine has no library.

/**
 * `path` from `base`, with `.` and `..` worked out from its text alone.
 * @param {string} base
 * @param {string} path
 */
export function absolute(base, path) {
  const parts = [];
  for (const part of (path.startsWith("/") ? path : `${base}/${path}`).split("/")) {
    if (part === "..") parts.pop();
    else if (part !== "" && part !== ".") parts.push(part);
  }
  return `/${parts.join("/")}`;
}

/** @param {string} path */
export function parentOf(path) {
  return absolute(path, "..");
}

/** @param {string | Uint8Array} content */
export function bytesOf(content) {
  return typeof content === "string" ? new TextEncoder().encode(content) : content;
}

/** @type {Record<string, string>} By Linux's numbers. */
const CODES = { 1: "EPERM", 2: "ENOENT", 13: "EACCES", 20: "ENOTDIR", 21: "EISDIR" };

/**
 * The `code` that Node.js has for an error in the host's words.
 * @param {string} message
 */
export function codeIn(message) {
  if (message === "not granted") return "EPERM";
  return CODES[/\(os error (\d+)\)$/.exec(message)?.[1] ?? ""] ?? "EIO";
}
