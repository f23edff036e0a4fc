"""os-collect-config. Every case names its collectors: the default list asks the cloud."""

import base64
import hmac
import json
import os
import subprocess
from urllib.parse import parse_qsl, quote, urlsplit
from xml.sax.saxutils import escape

from heat import Heat, deployment
from image import (
    BOOT_DATA,
    CACHE,
    SETTINGS,
    Case,
    environment,
    mode,
    read,
    run,
    trace,
    traced,
    wait_until,
    write,
)

LOCAL = f"{CACHE}/local-data"


def collect(collectors, *flags, **env):
    return run("os-collect-config", *collectors.split(), *flags, **env)


def once(collectors, command=None, *flags):
    return collect(collectors, "--one-time", "--command", command or trace("ran"), *flags)


class Collecting(Case):
    def printed(self, collectors, *flags, **env):
        return json.loads(self.ok(collect(collectors, *flags, **env)))

    def serving(self, metadata):
        heat = Heat(self)
        heat.pages["/metadata"] = metadata
        write(SETTINGS, f"[request]\nmetadata_url = {heat.url}/metadata\n")
        return heat


class Settings(Collecting):
    def test_which_setting_wins(self):
        def cachedir(*flags, **env):
            return self.ok(collect("local", "--print-cachedir", *flags, **env)).strip()

        self.assertEqual(cachedir(), CACHE)
        write(SETTINGS, "[DEFAULT]\nunknown = 1\ncachedir = '/run/file'\n")
        self.assertEqual(cachedir(), "/run/file")
        write(f"{SETTINGS}.d/a.conf", "[DEFAULT]\ncachedir = /run/drop-in\n")
        self.assertEqual(cachedir(), "/run/drop-in")
        self.assertEqual(cachedir(OS_DEFAULT__CACHEDIR="/run/variable"), "/run/variable")
        self.assertEqual(cachedir("--cachedir", "/run/flag"), "/run/flag")
        named = write("/run/named.conf", "[DEFAULT]\ncommand = c\ncachedir = /run/$command$$\n")
        self.assertEqual(cachedir("--config-file", named), "/run/c$")

    def test_an_unknown_collector_or_an_absent_file_is_status_1(self):
        self.assertEqual(collect("unheard-of").returncode, 1)
        self.assertEqual(collect("local", "--config-file", "/run/absent").returncode, 1)

    def test_an_empty_url(self):
        write(SETTINGS, "[request]\nmetadata_url =\n")
        self.differs("Empty settings", collect("local request").returncode, python=1, heatshield=0)


class Rounds(Collecting):
    def test_printing_leaves_the_cache_alone(self):
        write(BOOT_DATA, {"b": 1, "a": ["é"]})
        expected = json.dumps({"heat_local": {"b": 1, "a": ["é"]}}, indent=1) + "\n"
        self.assertEqual(self.ok(collect("heat_local cfn")), expected)
        self.assertEqual(self.ok(once("heat_local", trace("ran"), "--print")), expected)
        self.assertEqual((traced(), read(f"{CACHE}/heat_local.json")), ([], None))

    def test_the_command_runs_on_a_change_or_by_force(self):
        for data, flags, runs in [(1, [], 1), (1, [], 1), (2, [], 2), (2, ["--force"], 3)]:
            write(BOOT_DATA, {"k": data})
            self.ok(once("heat_local", trace("ran"), *flags))
            self.assertEqual(len(traced()), runs)

    def test_the_cache(self):
        write(f"{LOCAL}/site", {})
        for data in [1, 2]:
            write(BOOT_DATA, {"k": data})
            self.ok(once("heat_local local", "printenv OS_CONFIG_FILES >> /run/trace"))
        files = [f"{CACHE}/heat_local.json", f"{CACHE}/site.json"]
        self.assertEqual(traced()[-1], ":".join(files))
        for place in [CACHE, "/var/run/os-collect-config"]:
            self.assertEqual(json.loads(read(f"{place}/os_config_files.json")), files)
        kept = [(read(files[0] + end), mode(files[0] + end)) for end in ["", ".last", ".orig"]]
        self.assertEqual(kept, [(f'{{\n "k": {data}\n}}', 0o600) for data in [2, 2, 1]])

    def test_a_failed_command_gives_its_status_and_is_repeated(self):
        write(BOOT_DATA, {"k": 1})
        statuses = [once("heat_local", f"{trace('ran')}; exit 7").returncode for _ in range(2)]
        self.assertEqual((statuses, traced()), ([7, 7], ["ran", "ran"]))

    def test_the_daemon_keeps_polling_and_takes_up_new_settings(self):
        write(BOOT_DATA, {"k": 1})
        write("/run/next.conf", f"[DEFAULT]\ncommand = {trace('second')}\n")
        write(SETTINGS, f"[DEFAULT]\ncommand = cp /run/next.conf {SETTINGS}; {trace('first')}\n")
        words = ["os-collect-config", "heat_local", "-i", "1"]
        daemon = subprocess.Popen(words, env=environment({}), stderr=subprocess.DEVNULL)
        self.addCleanup(daemon.wait)
        self.addCleanup(daemon.kill)
        wait_until(lambda: read(f"{CACHE}/heat_local.json.last"))
        write(BOOT_DATA, {"k": 2})
        wait_until(lambda: traced() == ["first", "second"])

    def test_a_truncated_cache_file(self):
        write(BOOT_DATA, {"k": 1})
        self.ok(once("heat_local"))
        write(f"{CACHE}/heat_local.json.last", "{")
        seen = once("heat_local").returncode, len(traced())
        self.differs("Damaged data", seen, python=(1, 1), heatshield=(0, 2))

    def test_a_source_that_is_down_while_another_changes(self):
        heat = self.serving({"k": "polled"})
        for data in [1, 2]:
            write(BOOT_DATA, {"k": data})
            self.ok(once("heat_local request", trace("$(os-apply-config --key k)")))
            heat.pages.clear()
        self.differs("Source outage", traced()[-1], python="2", heatshield="polled")


class Sources(Collecting):
    def test_heat_local_files_replace_top_level_keys(self):
        files = [write("/run/1", {"a": {"x": 1}, "b": 1}), write("/run/2", {"a": {"y": 2}})]
        flags = [
            f"--heat_local-path={path}" for path in [*files, "/run/absent", write("/run/3", "{")]
        ]
        self.assertEqual(
            self.printed("heat_local", *flags), {"heat_local": {"a": {"y": 2}, "b": 1}}
        )

    def test_local_files_are_keys_unless_anyone_can_write_one(self):
        for name in ["b", "B", ".hidden", "dir/inner"]:
            write(f"{LOCAL}/{name}", {"from": name})
        self.assertEqual(list(self.printed("local")), ["B", "b"])
        os.chmod(f"{LOCAL}/b", 0o666)
        self.assertEqual(self.printed("local"), {})

    def test_request_is_unavailable_on_an_error(self):
        heat = self.serving({"k": 1})
        self.assertEqual(self.printed("request"), {"request": {"k": 1}})
        for page in [None, "{"]:
            heat.pages["/metadata"] = page
            self.assertEqual(self.printed("request"), {})

    def test_merged_deployments_become_keys(self):
        groups = ["os-apply-config", "script", "Heat::Ungrouped"]
        listed = [deployment(group, {"n": n}, name=f"d{n}") for n, group in enumerate(groups)]
        self.serving({"deployments": listed})
        printed = list(self.printed("request").items())
        self.assertEqual(printed[1:], [("d0", {"n": 0}), ("d2", {"n": 2})])

    def test_a_merged_config_that_holds_a_list_of_deployments(self):
        self.serving({"deployments": [deployment("os-apply-config", {"deployments": []})]})
        kept = list(self.printed("request")["sample"])
        self.differs("Keys of merged configs", kept, python=["deployments"], heatshield=[])

    def test_cfn_signs_its_query_and_descends_into_the_reply(self):
        heat = Heat(self)
        detail = f"<Metadata>{escape(json.dumps({'inner': {'k': '<é>'}}))}</Metadata>"
        for tag in ["StackResourceDetail", "DescribeStackResourceResult", "Reply"]:
            detail = f"<{tag}>{detail}</{tag}>"
        heat.pages["/v1/"] = detail
        write("/var/lib/heat-cfntools/cfn-metadata-server", f"{heat.url}\n")
        keys = "access_key_id = AK\nsecret_access_key = SK"
        write(SETTINGS, f"[cfn]\nstack_name = my stack\npath = srv.Metadata.inner\n{keys}\n")
        self.assertEqual(self.printed("cfn"), {"cfn": {"k": "<é>"}})

        query = dict(parse_qsl(urlsplit(heat.requests[0].path).query))
        signature = base64.b64decode(query.pop("Signature"))
        pairs = "&".join(f"{key}={quote(value, safe='')}" for key, value in sorted(query.items()))
        signed = f"GET\n{urlsplit(heat.url).netloc}\n/v1/\n{pairs}"
        self.assertEqual(signature, hmac.digest(b"SK", signed.encode(), "sha256"))
        asked = [
            query[key] for key in ["Action", "StackName", "LogicalResourceId", "AWSAccessKeyId"]
        ]
        self.assertEqual(asked, ["DescribeStackResource", "my stack", "srv", "AK"])

    def test_ec2_crawls_the_url_that_it_is_given(self):
        heat = Heat(self)
        pages = {
            "": "id\nkeys/",
            "id": "i-1",
            "keys/": "0=mine",
            "keys/0/": "ssh",
            "keys/0/ssh": "k",
        }
        heat.pages = {f"/meta/{path}": page for path, page in pages.items()}
        printed = self.printed("ec2", "--ec2-metadata-url", f"{heat.url}/meta")
        self.assertEqual(printed, {"ec2": {"id": "i-1", "keys": {"0": {"ssh": "k"}}}})
