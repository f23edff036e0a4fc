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
