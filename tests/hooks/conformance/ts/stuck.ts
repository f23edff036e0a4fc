// A module of its own, so that the hook imports TypeScript and a place must name the right file.

import { process } from "heatshield-hook";

export enum How {
  Crash = "crash",
  Grow = "grow",
  Sleep = "sleep",
  Spin = "spin",
  Run = "run",
}

export async function stuck(how: How): Promise<never> {
  const kept: Uint8Array[] = [];
  for (;;) {
    if (how === How.Crash) await new Promise<void>(() => {});
    if (how === How.Grow) kept.push(new Uint8Array(8 << 20));
    if (how === How.Sleep) await new Promise((wake) => setTimeout(wake, 600_000));
    if (how === How.Run) process.run(["sleep", "600"]);
  }
}
