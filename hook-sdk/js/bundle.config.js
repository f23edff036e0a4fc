// How `heatshield hook build` joins the SDK, the hook and its dependencies into one module.
import { resolve } from "node:path";

export default {
  external: [/^heatshield:/],
  resolve: {
    alias: { "#hook": resolve("hook.js") },
    conditionNames: ["heatshield", "import", "default"],
  },
};
