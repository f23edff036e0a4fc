import * as host from "#host";
import { Failure } from "./failure.js";
import { Mismatch, member } from "./lenient.js";

/** @import { Type } from "./lenient.js" */

/** One piece of work from Heat. The defaults are for tests. */
export class Deployment {
  /** New for every action and update. Safe to use as a file name. */
  id = "test-id";
  /** The same for every action and update of one resource of one stack. Safe as a file name. */
  key = "test-key";
  /** It lasts across updates only if the template sets it. Check it before use in a path. */
  name = "test";
  /** The group that chose this hook. */
  group = "test";
  /** CREATE, UPDATE, DELETE, SUSPEND or RESUME. */
  action = "CREATE";
  /** @type {unknown} A string or an object. */
  config = null;
  /** @type {Record<string, unknown>} Settings for the hook itself. */
  options = {};
  /** @type {Record<string, unknown>} The template's inputs and those that Heat adds. */
  inputs = {};
  /** @type {{name: string, errorOutput: boolean}[]} The outputs that the template asks for. */
  outputs = [];
  /** The directory that the hook may always write. In the sandbox it is the current one. */
  configDir = ".";

  /** @param {Partial<Deployment>} [fields] */
  constructor(fields = {}) {
    Object.assign(this, fields);
  }

  /**
   * One input as one of `types`. Use `types.optional` if it may be absent.
   * @template T
   * @param {string} name
   * @param {Type<T>} type
   */
  input(name, type) {
    return reading("input", () => member(this.inputs, name, type));
  }

  /**
   * All inputs as a `types.object`.
   * @template T
   * @param {Type<T>} type
   */
  inputsAs(type) {
    return reading("input", () => type(this.inputs, "it"));
  }

  /**
   * One option as one of `types`.
   * @template T
   * @param {string} name
   * @param {Type<T>} type
   */
  option(name, type) {
    return reading("option", () => member(this.options, name, type));
  }

  /**
   * All options as a `types.object`.
   * @template T
   * @param {Type<T>} type
   */
  optionsAs(type) {
    return reading("option", () => type(this.options, "it"));
  }

  /**
   * The config as one of `types`. Unless that is `string`, text that holds JSON reads as that JSON.
   * @template T
   * @param {Type<T>} type
   */
  configAs(type) {
    return reading("config", () => type(this.config, "it"));
  }

  /**
   * The deployment as Heat sent it, less withheld inputs.
   * @returns {Record<string, unknown>}
   */
  document() {
    const { id, name, group, config, options } = this;
    const inputs = Object.entries(this.inputs).map(([name, value]) => ({ name, value }));
    const outputs = this.outputs.map((one) => ({ name: one.name, error_output: one.errorOutput }));
    return host.document() ?? { id, name, group, config, options, inputs, outputs };
  }
}

/**
 * @template T
 * @param {string} what
 * @param {() => T} read
 */
function reading(what, read) {
  try {
    return read();
  } catch (error) {
    throw error instanceof Mismatch ? new Failure(`bad ${what}: ${error.message}`) : error;
  }
}
