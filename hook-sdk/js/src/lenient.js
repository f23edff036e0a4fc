// What the readers in types.js share. Errors name the member and the type but never the value,
// which may be a password.

/**
 * Reads a value as a `T`. `label` names it in errors.
 * @template T
 * @typedef {((value: unknown, label: string) => T) & {optional?: boolean}} Type
 */

export class Mismatch extends Error {}

/**
 * @template T
 * @param {Record<string, unknown>} members
 * @param {string} name
 * @param {Type<T>} type
 */
export function member(members, name, type) {
  const present = Object.hasOwn(members, name);
  if (!present && !type.optional) throw new Mismatch(`\`${name}\` is missing`);
  return type(present ? members[name] : null, `\`${name}\``);
}

/**
 * Text that holds JSON becomes that JSON.
 * @param {unknown} value
 * @returns {unknown}
 */
export function decoded(value) {
  if (typeof value !== "string") return value;
  if (["True", "False"].includes(value.trim())) return value.trim() === "True";
  try {
    return JSON.parse(value);
  } catch {
    return value;
  }
}

/**
 * @template T
 * @param {string} wanted
 * @param {(value: unknown) => boolean} fits
 * @returns {Type<T>}
 */
export function checked(wanted, fits) {
  return (given, label) => {
    const value = decoded(given);
    if (!fits(value)) throw new Mismatch(`${label} must be ${wanted}`);
    return /** @type {T} */ (value);
  };
}
