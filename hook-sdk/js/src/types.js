// The types that inputs, options and config can be read as. Heat does not hold values to their
// declared type, so "8080" reads as a number, "true" as a boolean, "a,b" as a list, and anything
// as a string.

import { checked, decoded, Mismatch, member } from "./lenient.js";

/** @import { Type } from "./lenient.js" */

/** @type {Type<unknown>} The value as it came. */
export const any = (value) => value;

/** @type {Type<boolean>} */
export const boolean = checked("true or false", (value) => typeof value === "boolean");

/** @type {Type<number>} */
export const number = checked("a number", Number.isFinite);

/** @type {Type<number>} One that JavaScript holds exactly. */
export const integer = checked("a whole number", Number.isSafeInteger);

/** @type {Type<string>} Null is empty, and what is not text is JSON as the Python agent spells it. */
export const string = (value) => {
  if (typeof value === "string" || value == null) return value ?? "";
  // Line breaks inside strings are escaped, so these are all between tokens.
  const spaced = JSON.stringify(value, null, 1).replace(/,\n */g, ", ").replace(/\n */g, "");
  return spaced.replace(/[^ -~]/g, (unit) => {
    return `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
};

/**
 * @template T
 * @param {Type<T>} type
 * @returns {Type<T[]>}
 */
export function list(type) {
  return (given, label) => {
    let items = typeof given === "string" && given.startsWith("[") ? decoded(given) : given;
    if (typeof items === "string") items = items ? items.split(",").map((one) => one.trim()) : [];
    if (!Array.isArray(items)) throw new Mismatch(`${label} must be a list`);
    return items.map((item) => type(item, `each item of ${label}`));
  };
}

/** @type {Type<Record<string, unknown>>} */
const anyObject = checked("an object", (value) => {
  return typeof value === "object" && value !== null && !Array.isArray(value);
});

/**
 * An object with any keys, whose values have one type.
 * @template T
 * @param {Type<T>} type
 * @returns {Type<Record<string, T>>}
 */
export function record(type) {
  return (given, label) => {
    const members = anyObject(given, label);
    return Object.fromEntries(Object.keys(members).map((key) => [key, member(members, key, type)]));
  };
}

/**
 * An object with these members. Others are dropped.
 * @template {Record<string, Type<unknown>>} Shape
 * @param {Shape} shape
 * @returns {Type<{[Key in keyof Shape]: ReturnType<Shape[Key]>}>}
 */
export function object(shape) {
  return (given, label) => {
    const members = anyObject(given, label);
    const entries = Object.entries(shape).map(([key, type]) => [key, member(members, key, type)]);
    return Object.fromEntries(entries);
  };
}

/**
 * @template {string} Choice
 * @param {Choice[]} choices
 * @returns {Type<Choice>}
 */
export function oneOf(...choices) {
  return (given, label) => {
    const choice = choices.find((one) => one === given);
    if (choice === undefined) throw new Mismatch(`${label} must be one of ${choices.join(", ")}`);
    return choice;
  };
}

/**
 * `fallback` for a value that is absent or unset. Heat gives an unset input the empty string.
 * @template T
 * @template [Fallback=undefined]
 * @param {Type<T>} type
 * @param {Fallback} [fallback]
 * @returns {Type<T | Fallback>}
 */
export function optional(type, fallback) {
  /** @type {Type<T | Fallback>} */
  const read = (given, label) =>
    given == null || given === "" ? /** @type {Fallback} */ (fallback) : type(given, label);
  return Object.assign(read, { optional: true });
}
