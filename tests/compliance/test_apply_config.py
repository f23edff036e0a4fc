"""os-apply-config."""

import os

from image import (
    BOOT_DATA,
    CACHE,
    LIST,
    SETTINGS,
    TEMPLATES,
    Case,
    install_element,
    mode,
    program,
    read,
    run,
    write,
)

DATA = {
    "text": "<a & é>",
    "word": "plain_1",
    "number": 5,
    "real": 1e22,
    "yes": True,
    "no": False,
    "nothing": None,
    "list": ["x", {"k": "é"}, None],
    "map": {"inner": {"word": "deep"}, "dotted.key": 1},
}


def apply(*flags, data=DATA):
    return run("os-apply-config", *flags, OS_CONFIG_FILES=write("/run/metadata.json", data))


def template(name, text, control=None):
    write(f"{TEMPLATES}/etc/{name}", text)
    if control is not None:
        write(f"{TEMPLATES}/etc/{name}.oac", control)


class Sources(Case):
    def key(self, *flags, **env):
        return self.ok(run("os-apply-config", "--key", "k", "--type", "raw", *flags, **env)).strip()

    def test_the_first_source_that_is_given_wins(self):
        def source(name):
            return write(f"/run/{name}.json", {"k": name})

        write(BOOT_DATA, {"k": "boot"})
        self.assertEqual(self.key(), "boot")
        self.assertEqual(self.key("--fallback-metadata", source("fallback")), "fallback")
        write("/var/run/os-collect-config/os_config_files.json", [source("backup")])
        self.assertEqual(self.key(), "backup")
        write(f"{CACHE}/os_config_files.json", [source("index")])
        self.assertEqual(self.key(), "index")
        index = write("/run/list", [source("named")])
        self.assertEqual(self.key(OS_CONFIG_FILES_PATH=index), "named")
        self.assertEqual(self.key("--os-config-files", index), "named")
        self.assertEqual(self.key(OS_CONFIG_FILES=f"{source('a')}:{source('b')}"), "b")
        self.assertEqual(self.key(OS_CONFIG_FILES=""), "boot")
        self.assertEqual(self.key("-m", source("flag"), OS_CONFIG_FILES=source("a")), "flag")

    def test_objects_merge_and_all_else_replaces(self):
        write(BOOT_DATA, {"k": {"a": 1, "b": [1, 2], "c": {"d": 1}}})
        files = [write("/run/1", {"k": {"b": [3], "c": None, "e": 2}}), write("/run/2", [1])]
        dropped = write("/run/3", {"k": {"z": 0}})
        merged = self.key("-m", dropped, "-m", *files, "/run/absent")
        self.assertEqual(merged, '{"a": 1, "b": [3], "c": null, "e": 2}')

    def test_invalid_json_is_an_error_that_names_the_file(self):
        ran = apply("--key", "k", "--key-default", "d", data="{")
        self.assertEqual(ran.returncode, 1)
        self.assertIn("/run/metadata.json", ran.stderr)

    def test_the_template_root(self):
        def root(**env):
            return self.ok(run("os-apply-config", "--print-templates", **env)).strip()

        self.assertEqual(root(), TEMPLATES)
        for name in ["os-config-applier", "os-apply-config"]:
            os.makedirs(f"/opt/stack/{name}/templates")
            self.assertEqual(root(), f"/opt/stack/{name}/templates")
        os.makedirs(TEMPLATES)
        self.assertEqual((root(), root(OS_CONFIG_APPLIER_TEMPLATES="/x")), (TEMPLATES, "/x"))


class Keys(Case):
    def test_values_print_raw_or_as_json(self):
        for key, printed in {
            "text": "<a & é>",
            "real": "1e+22",
            "no": "false",
            "list": '["x", {"k": "\\u00e9"}, null]',
            "list.-3": "x",
            "list.1.k": "é",
        }.items():
            ran = apply("--key", key, "--type", "raw")
            self.assertEqual((self.ok(ran), ran.stderr), (f"{printed}\n", ""))

    def test_a_missing_key_fails_unless_it_has_a_default(self):
        for key in ["absent", "nothing", "list.2", "list.3", "word.0"]:
            self.assertEqual(self.ok(apply("--key", key, "--key-default", "a b")), "a b\n")
        ran = apply("--key", "absent")
        self.assertEqual(ran.returncode, 1)
        self.assertIn("does not exist", ran.stderr)

    def test_types(self):
        for kind, good, bad in [
            ("default", True, ["x"]),
            ("default", "line\n", "é"),
            ("int", 12, -1),
            ("username", "a-b", ""),
            ("netaddress", "fe80::1/64", "a_b"),
            ("netdevice", "eth0.5", "eth 0"),
            ("dsn", "mysql://u:p!w@db.example/nova?charset=utf8", "mysql://u@h;rm"),
            ("swiftdevices", "r1z1-[::1]:%PORT%/d1,r1z2-h:%PORT%/d2", "r1-h:%PORT%/d1"),
        ]:
            self.ok(apply("--key", "k", "--type", kind, data={"k": good}))
            ran = apply("--key", "k", "--type", kind, data={"k": bad})
            self.assertEqual((ran.returncode, ran.stdout), (1, ""), kind)
            self.assertIn("cannot interpret value", ran.stderr)
        self.assertEqual(apply("--key", "word", "--type", "unheard-of").returncode, 1)

    def test_a_refused_value(self):
        logged = "sesame" in apply("--key", "k", data={"k": "open sesame"}).stderr
        self.differs("Secrets in logs", logged, python=True, heatshield=False)

    def test_boolean_key_answers_by_status(self):
        for key, status in [("yes", 0), ("no", 1), ("number", 255), ("absent", 255)]:
            ran = apply("--boolean-key", key)
            self.assertEqual((ran.returncode, ran.stdout), (status, ""))
        ran = apply("--boolean-key", "no", "--key", "number")
        self.assertEqual(self.ok(ran), "5\n")
        self.assertIn("--boolean-key ignored", ran.stderr)


class Templates(Case):
    def test_mustache(self):
        cases = {
            "{{text}} {{{text}}} {{& text }}": "<a & é> <a & é> <a & é>",
            "[{{nothing}}{{absent}}{{>absent}}{{list.0}}{{map.dotted.key}}]": "[]",
            "{{yes}} {{real}} {{map.inner}}": 'true 1e+22 {"word": "deep"}',
            "{{#list}}({{.}}){{/list}}": '(x)({"k": "\\u00e9"})()',
            "{{#map.inner}}{{word}} {{number}}{{/map.inner}}": "deep 5",
            "a\r\n  {{#yes}}\r\nb\r\n{{! c }}\r\n{{/yes}}\r\n": "a\nb\n",
            "{{^no}}n{{/no}}{{=<% %>=}}{{word}}<%word%>": "n{{word}}plain_1",
            "a\n  {{>piece}}\nb": "a\n  5\n\n  x\nb",
        }
        write("/run/piece.mustache", "{{number}}\n\nx\n")
        for number, text in enumerate(cases):
            template(f"out/{number}", text)
        self.ok(apply())
        self.assertEqual({text: read(f"/etc/out/{n}") for n, text in enumerate(cases)}, cases)
        self.assertIn("/etc/out/0", read("/var/log/os-apply-config.log"))

    def test_flags_choose_the_roots_and_the_data(self):
        write("/run/in/a/b", "{{word}}")
        flags = ["-t", "/run/in", "-o", "/run/out", "-s", "map.inner"]
        self.ok(apply(*flags, "--validate"))
        self.assertFalse(os.path.exists("/run/out"))
        self.ok(apply(*flags))
        made = read("/run/out/a/b"), mode("/run/out/a/b"), mode("/run/out/a")
        self.assertEqual(made, ("deep", 0o644, 0o755))
        self.assertEqual((apply("-s", "word").returncode, apply("--unheard-of").returncode), (1, 2))

    def test_a_file_is_replaced_and_keeps_its_mode_and_owner(self):
        for name in ["kept", "link"]:
            template(name, "new")
        os.chown(write("/etc/kept", "new", 0o640), 1, 2)
        os.link("/etc/kept", "/etc/twin")
        os.symlink(write("/run/target", "old"), "/etc/link")
        self.ok(apply())
        kept = os.stat("/etc/kept")
        found = mode("/etc/kept"), kept.st_uid, kept.st_gid, kept.st_nlink
        self.assertEqual(found, (0o640, 1, 2, 1))
        self.assertEqual((read("/etc/link"), read("/run/target")), ("new", "old"))

    def test_control_files(self):
        template("owned", "x", "mode: 0600\nowner: daemon\ngroup: 2\n")
        template("decimal", "x", "mode: 416")
        template("unset", "x", "mode: 0")
        template("blank", "", "")
        template("gone", "{{absent}}", "allow_empty: no")
        write("/etc/gone", "old")
        self.ok(apply())
        modes = [mode(f"/etc/{name}") for name in ["owned", "decimal", "unset", "blank"]]
        self.assertEqual(modes, [0o600, 0o640, 0o644, 0o644])
        self.assertEqual((os.stat("/etc/owned").st_uid, os.stat("/etc/owned").st_gid), (1, 2))
        self.assertEqual((read("/etc/gone"), read("/etc/owned.oac")), (None, None))

    def test_a_bad_control_file_writes_nothing(self):
        template("good", "x")
        for control in [
            "mode: 01000",
            "mode: '0600'",
            "allow_empty: 1",
            "group: nix",
            "x: 1",
            "[1]",
        ]:
            template("bad", "x", control)
            self.assertEqual((apply().returncode, read("/etc/good")), (1, None), control)

    def test_an_executable_template_reads_the_metadata_and_can_abort_the_run(self):
        program(f"{TEMPLATES}/etc/made", "cat; echo noise >&2")
        self.ok(apply(data={"a": ["é", 1.0]}))
        self.assertEqual(read("/etc/made"), '{"a": ["\\u00e9", 1.0]}')
        template("good", "x")
        program(f"{TEMPLATES}/etc/made", "exit 3")
        self.assertEqual((apply().returncode, read("/etc/good")), (1, None))

    def test_a_section_that_is_never_closed(self):
        template("open", "before{{#no}}inside")
        seen = apply().returncode, read("/etc/open")
        self.differs("Unclosed section", seen, python=(0, "inside"), heatshield=(1, None))

    def test_an_empty_tag(self):
        template("empty", "a{{!}}b{{number}}c")
        self.ok(apply())
        self.differs("Malformed tags", read("/etc/empty"), python="ac", heatshield="ab5c")

    def test_a_byte_order_mark(self):
        template("marked", "\ufeffx")
        self.ok(apply())
        self.differs("Byte order mark", read("/etc/marked"), python="\ufeffx", heatshield="x")

    def test_the_stock_templates(self):
        install_element()
        settings = {"collectors": ["local"], "command": "from-metadata"}
        self.ok(apply(data={"deployments": [{"id": "é"}], "os-collect-config": settings}))
        self.assertEqual(read(LIST), '[{"id": "\\u00e9"}]')
        self.assertIn("\ncollectors = local\n", read(SETTINGS))
        modes = {mode(SETTINGS), mode(LIST)}
        self.differs("Modes of stock files", modes, python={0o644}, heatshield={0o600})
        taken = "from-metadata" in read(SETTINGS)
        self.differs("`command` and `cachedir`", taken, python=True, heatshield=False)
