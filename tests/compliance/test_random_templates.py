"""Random templates and metadata render byte for byte alike with both implementations."""

import json
import os
import random
from pathlib import Path

from image import OTHER, SUBJECT, Case, install, read, run, write

# SEEDS=0:500 searches further.
SEEDS = range(*map(int, os.environ.get("SEEDS", "0:12").split(":")))
TEMPLATES_PER_SEED = 150

KEYS = ["a", "b", "c", "é", "a-b", "0", "two words", "a.b"]
TEXTS = [
    "",
    " ",
    "\t",
    "\n",
    "\n",
    "\r\n",
    "\r",
    "x",
    "é😀",
    "<&\"'>",
    "} ",
    "{ ",
    "}}",
    "\\1",
    "\0",
]
SCALARS = [None, True, False, 0, -0.0, 1, -7, 10**25, 1.0, 0.1, 1e16, 1e22, 1.5e-7, "{{a}}", "\x7f"]
DELIMITERS = [("{{", "}}"), ("<%", "%>"), ("[[", "]]"), ("|", "|"), ("«", "»")]


def text(rng):
    return "".join(rng.choices(TEXTS, k=rng.randrange(4)))


def value(rng, depth):
    kind = rng.randrange(6 if depth else 3)
    if kind < 3:
        return [rng.choice(SCALARS), text(rng), rng.uniform(-1, 1) * 10 ** rng.randrange(-9, 25)][
            kind
        ]
    if kind == 3:
        return [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return members(rng, depth - 1, rng.randrange(6))


def members(rng, depth, count):
    return {key: value(rng, depth) for key in rng.sample(KEYS, count)}


class Template:
    def __init__(self, rng):
        self.rng, self.delimiters = rng, DELIMITERS[0]

    def tag(self, sigil, content, closer=""):
        def gap():
            return self.rng.choice(["", "", "", " ", "\t "])

        left, right = self.delimiters
        tag = f"{left}{gap()}{sigil}{gap()}{content}{gap()}{closer}{gap()}{right}"
        return self.rng.choice([tag, tag, f"\n{gap()}{tag}\n", f"{tag}\r\n"])

    def name(self):
        parts = self.rng.choices(KEYS, k=self.rng.choice([1, 1, 1, 2, 3]))
        return "." if self.rng.random() < 0.15 else ".".join(parts)

    def piece(self, depth):
        rng, name = self.rng, self.name()
        match rng.randrange(12 if depth else 8):
            case 0 | 1:
                return text(rng)
            case 2 | 3 | 4:
                return self.tag(rng.choice(["", "&"]), name)
            case 5:
                return self.tag("{", name, "}")
            case 6:
                return rng.choice([self.tag("!", "a\n#b"), self.tag(">", rng.choice("pq"))])
            case 7:
                changed = rng.choice(DELIMITERS)
                tag = self.tag("=", " ".join(changed), "=")
                self.delimiters = changed
                return tag
        return self.tag(rng.choice("##^"), name) + self.body(depth - 1) + self.tag("/", name)

    def body(self, depth):
        return "".join(self.piece(depth) for _ in range(self.rng.randrange(1, 6)))


class RandomTemplates(Case):
    def test_both_render_the_same_bytes(self):
        write("/run/p.mustache", "{{a}}\n\n {{#b}}\r\n{{.}}\n{{/b}}\n")
        printed = 0
        for seed in SEEDS:
            rng = random.Random(seed)
            layers = [members(rng, 3, 6) for _ in range(3)]
            files = [
                write(f"/run/{n}.json", json.dumps(layer, ensure_ascii=rng.random() < 0.5))
                for n, layer in enumerate(layers)
            ]
            names = [str(number) for number in range(TEMPLATES_PER_SEED)]
            for name in names:
                write(f"/run/templates/{name}", Template(rng).body(3))
            for agent in [SUBJECT, OTHER]:
                install(agent, ["os-apply-config"])
                self.ok(run("os-apply-config", "-t", "templates", "-o", agent, "-m", *files))
            for name in names:
                ours, theirs = (
                    Path("/run", agent, name).read_bytes() for agent in [SUBJECT, OTHER]
                )
                self.assertEqual(ours, theirs, f"seed {seed}: {read(f'/run/templates/{name}')!r}")
                printed += bool(ours.strip())
        self.assertGreater(printed, len(SEEDS) * TEMPLATES_PER_SEED / 2, "most came out blank")
