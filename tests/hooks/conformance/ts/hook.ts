// The conformance hook in TypeScript. ../suite.rs says what each case must do.

import {
  type Deployment,
  environment,
  Failure,
  files,
  hostName,
  process,
  RunError,
  services,
  types,
} from "heatshield-hook";
import { How, stuck } from "./stuck.ts";

const typed = types.object({
  text: types.string,
  whole: types.integer,
  fraction: types.number,
  flag: types.boolean,
  ports: types.list(types.integer),
  anything: types.any,
  optional: types.optional(types.integer, null),
});

const cases: Record<string, (deployment: Deployment, text: string) => unknown> = {
  types: (deployment) => deployment.inputsAs(typed),
  describe: (deployment) => ({
    identity: [deployment.id, deployment.name, deployment.group, deployment.action],
    config: deployment.configAs(types.any),
    outputs: deployment.outputs.map((one) => [one.name, one.errorOutput]),
    config_dir: deployment.configDir,
    created: deployment.document().creation_time,
    variable: environment().HEAT_CONFORMANCE,
  }),
  print(_, text) {
    console.error(text);
    console.log(text);
  },
  fail(_, text) {
    throw new Failure(text, { status: 7, outputs: { result: "partial" } });
  },
  panic() {
    throw new RangeError("as asked");
  },
  write: (deployment, text) => files.write(deployment.input("path", types.string), text, 0o600),
  read: (deployment) => files.readText(deployment.input("path", types.string)),
  tree() {
    files.createDir("a/b", 0o750);
    files.write("a/b/tool", "", 0o600);
    files.setMode("a/b/tool", 0o755);
    return files.list("a/b");
  },
  identify: (deployment) => [deployment.key, hostName()],
  own(deployment) {
    const dir = deployment.input("path", types.string);
    const user = deployment.input("user", types.integer);
    const group = deployment.input("group", types.string);
    files.write(`${dir}/written`, "", 0o640, { user, group });
    files.write(`${dir}/kept`, "", 0o640, { user, group });
    files.createDir(`${dir}/given`, 0o750);
    files.setOwner(`${dir}/given`, { group });
    files.setOwner(`${dir}/given`, { user });
  },
  link: (deployment, text) => files.symlink(text, deployment.input("path", types.string)),
  temporary() {
    const file = `${files.tempDir()}/file`;
    files.write(file, "", 0o600);
    return file;
  },
  "get-stuck": (deployment) => stuck(deployment.input("how", types.oneOf(...Object.values(How)))),
  units(_, unit) {
    const { start, stop, restart, tryRestart, reload, reloadOrRestart, enable, disable } = services;
    const actions = [start, stop, restart, tryRestart, reload, reloadOrRestart, enable, disable];
    for (const action of actions) action(unit);
    services.daemonReload();
    return [services.isActive(unit), services.isEnabled(unit)];
  },
  run(deployment) {
    const argv = deployment.input("argv", types.list(types.string));
    const how = deployment.input("how", types.oneOf("run", "capture", "tee"));
    const timeout = deployment.input("timeout", types.optional(types.integer));
    const settings = { env: { WORD: "é" }, stdin: "in", cwd: "/", timeout };
    console.log("before");
    if (how === "run") return [process.run(argv, settings)];
    try {
      const done = process[how](argv, settings);
      return [done.code, done.stdout, done.stderr];
    } catch (error) {
      if (error instanceof RunError) return error.kind.replace("-", " ");
      throw error;
    }
  },
  async http(deployment, body) {
    const request = { method: "POST", headers: { "X-Word": "sesame" }, body };
    const reply = await fetch(deployment.input("url", types.string), request);
    return [reply.status, reply.headers.get("X-Reply"), await reply.text()];
  },
};

export async function apply(deployment: Deployment): Promise<{ result: unknown }> {
  const text = deployment.input("text", types.optional(types.string, ""));
  return { result: await cases[deployment.option("case", types.string)](deployment, text) };
}

export function prune(configDir: string, current: Deployment[]): void {
  const kept = current.map((deployment) => deployment.input("text", types.string));
  files.write(`${configDir}/kept`, kept.join(""), 0o644);
}
