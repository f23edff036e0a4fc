// How `heatshield hook build` joins the SDK, the hook and its dependencies into one module.
import { resolve } from "node:path";
import { notePlaces } from "./places.js";

export default {
  external: [/^heatshield:/],
  plugins: [notePlaces],
  resolve: {
    alias: { "#hook": resolve("hook.js") },
    conditionNames: ["heatshield", "import", "default"],
  },
};
