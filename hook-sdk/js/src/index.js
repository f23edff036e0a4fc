/**
 * Write heatshield hooks in JavaScript. A hook is the function `apply` in `hook.js`:
 *
 *     import { types } from "heatshield-hook";
 *
 *     export function apply(deployment) {
 *       const name = deployment.input("name", types.string);
 *       return { greeting: `Hello, ${name}!` };
 *     }
 *
 * The package also works in Node.js, so a test can call `apply(new Deployment({ inputs }))`.
 */

export { environment, hostName } from "#host";
export { Deployment } from "./deployment.js";
export { Failure, RunError } from "./failure.js";
export * as files from "./files.js";
export * as process from "./process.js";
export * as services from "./services.js";
export * as types from "./types.js";
