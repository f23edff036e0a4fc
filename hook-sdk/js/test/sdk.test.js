import assert from "node:assert/strict";
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import test from "node:test";
import { Deployment, files, process, types } from "heatshield-hook";

test("inputs convert to the members of an object", () => {
  const inputs = {
    port: "8080",
    debug: "True",
    ports: "80, 443",
    limits: '{"a": "1.5"}',
    text: { "é,\n": [1, null, {}] },
    unset: "",
  };
  const shape = types.object({
    port: types.integer,
    debug: types.boolean,
    ports: types.list(types.integer),
    limits: types.record(types.number),
    text: types.string,
    unset: types.optional(types.oneOf("low", "high"), "low"),
    toString: types.optional(types.string),
  });
  assert.deepEqual(new Deployment({ inputs }).inputsAs(shape), {
    port: 8080,
    debug: true,
    ports: [80, 443],
    limits: { a: 1.5 },
    text: '{"\\u00e9,\\n": [1, null, {}]}',
    unset: "low",
    toString: undefined,
  });
});

test("errors name the input and keep its value secret", () => {
  for (const port of ["hunter2", 2.5, true, null, "12345678901234567890"]) {
    assert.throws(() => new Deployment({ inputs: { port } }).input("port", types.integer), {
      message: "bad input: `port` must be a whole number",
    });
  }
  assert.throws(() => new Deployment().option("name", types.string), {
    message: "bad option: `name` is missing",
  });
});

test("write replaces content and mode", (context) => {
  const dir = mkdtempSync(`${tmpdir()}/hook-`);
  context.after(() => rmSync(dir, { recursive: true }));
  const path = `${dir}/a/b/secret`;
  files.createDir(`${dir}/a/b`, 0o700);
  assert.equal(files.exists(path), false);
  files.write(path, "old", 0o644);
  files.write(path, "new", 0o400);
  assert.deepEqual([files.readText(path), statSync(path).mode & 0o777], ["new", 0o400]);
  assert.deepEqual(files.list(`${dir}/a/b`), ["secret"]);
  assert.throws(() => files.setMode(path, "644"), /needs a mode/);
  assert.throws(() => files.createDir(`${dir}/c`), /needs a mode/);
  assert.equal(files.exists(`${dir}/c`), false);
});

test("programs run", () => {
  const argv = ["sh", "-c", 'cat; echo "$WORD" >&2; kill $$'];
  const { code, stdout, stderr } = process.capture(argv, { stdin: "in", env: { WORD: "err" } });
  assert.deepEqual([code, stdout, stderr], [-15, "in", "err\n"]);
  assert.throws(() => process.run(["no-such-program"]), { kind: "not-found" });
  assert.throws(() => process.run(["true"], { cwd: "no-such-dir" }), { kind: "failed" });
  const stubborn = ["sh", "-c", "trap '' TERM; exec sleep 600"];
  assert.throws(() => process.run(stubborn, { timeout: 100 }), { kind: "timed-out" });
});
