// How `heatshield hook build` joins the SDK, the hook and its dependencies into one module.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { notePlaces } from "./places.js";

export default {
  external: [/^heatshield:/],
  plugins: [notePlaces],
  resolve: {
    alias: {
      "#hook": resolve(existsSync("hook.js") ? "hook.js" : "hook.ts"),
      // The project may have installed the package. With two copies, `instanceof` would fail.
      "heatshield-hook": resolve(".heatshield/sdk/src/index.js"),
    },
    conditionNames: ["heatshield", "import", "default"],
  },
};
