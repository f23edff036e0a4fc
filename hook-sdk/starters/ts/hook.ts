import { type Deployment, types } from "heatshield-hook";

export function apply(deployment: Deployment): { greeting: string } {
  const name = deployment.input("name", types.string);
  return { greeting: `Hello, ${name}!` };
}
