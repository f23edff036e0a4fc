import assert from "node:assert/strict";
import test from "node:test";
import { Deployment, Failure } from "heatshield-hook";
import { apply } from "./hook.ts";

test("greets by name", () => {
  const outputs = apply(new Deployment({ inputs: { name: "world" } }));
  assert.equal(outputs.greeting, "Hello, world!");
});

test("needs a name", () => {
  assert.throws(() => apply(new Deployment()), Failure);
});
