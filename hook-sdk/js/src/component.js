// The component's exports, which call the author's hook.js.

import { keyOf, notePlace } from "heatshield:hook/host@1.1.0";
import * as authored from "#hook";
import { Deployment } from "./deployment.js";
import { Failure } from "./failure.js";

/**
 * @typedef {{name: string, value: string}} Entry
 * @typedef {Pick<Deployment, "id" | "name" | "group" | "action" | "outputs" | "configDir">} Plain
 * @typedef {Plain & {config: string, options: Entry[], inputs: Entry[]}} Encoded
 */

// A copy, so that the bundler does not warn of a `prune` that most hooks lack.
const hook = { ...authored };
if (typeof hook.apply !== "function") throw new TypeError("the hook must export apply(deployment)");

export const handler = {
  /** @param {Encoded} deployment */
  async apply(deployment) {
    followPlaces();
    try {
      return encode(await hook.apply(decode(deployment)));
    } catch (error) {
      const { message, status, outputs } = asFailure(error);
      const payload = { errorOutput: message, statusCode: status, outputs: encode({}) };
      try {
        payload.outputs = encode(outputs);
      } catch (badOutput) {
        payload.errorOutput += `\n${asFailure(badOutput).message}`;
      }
      throw { payload };
    }
  },
};

export const pruner = {
  /**
   * @param {string} configDir
   * @param {Encoded[]} current
   */
  async prune(configDir, current) {
    followPlaces();
    try {
      await hook.prune(configDir, current.map(decode));
    } catch (error) {
      throw { payload: asFailure(error).message };
    }
  },
};

/** Defines what places.js has the author's code call. While the hook is built there is no host. */
function followPlaces() {
  /** @type {(runsLeft: Uint8Array, index: number, place: string) => void} */
  const value = (runsLeft, index, place) => {
    runsLeft[index] -= 1;
    notePlace(place);
  };
  Object.defineProperty(globalThis, "__notePlace", { value });
}

/** @param {unknown} error */
function asFailure(error) {
  if (error instanceof Failure) return error;
  if (error instanceof Error && error.stack) console.error(error.stack.trimEnd());
  return new Failure(String(error));
}

/** @param {Encoded} deployment */
function decode(deployment) {
  /** @param {Entry[]} entries */
  const members = (entries) =>
    Object.fromEntries(entries.map(({ name, value }) => [name, JSON.parse(value)]));
  return new Deployment({
    ...deployment,
    key: keyOf(deployment.id) ?? "",
    config: JSON.parse(deployment.config),
    options: members(deployment.options),
    inputs: members(deployment.inputs),
  });
}

/**
 * @param {unknown} outputs
 * @returns {Entry[]}
 */
function encode(outputs) {
  if (outputs == null) return [];
  if (typeof outputs !== "object" || Symbol.iterator in outputs) {
    throw new Failure("outputs must be a plain object, or nothing");
  }
  return Object.entries(outputs).flatMap(([name, output]) => {
    try {
      // As in JSON, undefined is left out. An error output fails by its mere presence.
      const value = JSON.stringify(output);
      return value === undefined ? [] : [{ name, value }];
    } catch {
      throw new Failure(`the output \`${name}\` cannot be written as JSON`);
    }
  });
}
