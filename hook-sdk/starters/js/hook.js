import { types } from "heatshield-hook";

/** @param {import("heatshield-hook").Deployment} deployment */
export function apply(deployment) {
  const name = deployment.input("name", types.string);
  return { greeting: `Hello, ${name}!` };
}
