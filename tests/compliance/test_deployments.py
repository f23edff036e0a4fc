"""55-heat-config, the hooks that a site writes, and heat-config-rebuild-deployed."""

import json
import os

from heat import Heat, deployment, inputs, result, script
from image import (
    BOOT_DATA,
    DEPLOYED,
    HOOKS,
    LIST,
    Case,
    mode,
    program,
    read,
    run,
    trace,
    traced,
    write,
)


class Deployments(Case):
    def deploy(self, *deployments, **env):
        write(LIST, deployments)
        notify = program("/run/notify", 'cat >> "/run/$(basename "$1").sent"')
        return self.ok(run("55-heat-config", **{"HEAT_CONFIG_NOTIFY": notify, **env}))

    def sent(self, one):
        return json.loads(read(f"/run/{one['id']}.json.sent") or "null")

    def test_an_absent_list_is_status_1_and_a_broken_one_is_not(self):
        self.assertEqual(run("55-heat-config").returncode, 1)
        for text in ["", '[{"id":']:
            self.ok(run("55-heat-config", HEAT_SHELL_CONFIG=write("/run/list", text)))
            self.assertEqual(mode("/run/list"), 0o600)

    def test_each_runs_once_in_order_whatever_the_others_do(self):
        first, last = script(f"{trace('first')}; exit 3"), script(trace("last"))
        for _ in range(2):
            self.deploy(first, {"group": "script"}, last)
        self.assertEqual(traced(), ["first", "last"])
        self.assertEqual((self.sent(first), self.sent(last)), (result(code=3), result()))

    def test_the_state_files(self):
        one = script("echo é")
        self.deploy(one)
        record, stored = (f"{DEPLOYED}/{one['id']}{end}" for end in [".json", ".notify.json"])
        self.assertEqual(read(record), json.dumps(one, indent=2))
        self.assertEqual(read(stored), json.dumps(result("é\n"), indent=2))
        self.assertEqual([mode(path) for path in [DEPLOYED, record, stored]], [0o700, 0o600, 0o600])

    def test_a_record_even_an_empty_one_holds_until_it_is_removed(self):
        one = script(trace("ran"))
        write(f"/var/run/heat-config/deployed/{one['id']}.json")
        self.deploy(one)
        self.assertEqual(traced(), [])
        os.remove(f"{DEPLOYED}/{one['id']}.json")
        self.deploy(one)
        self.assertEqual(traced(), ["ran"])

    def test_a_site_hook_gets_the_deployment_with_its_strings_coerced(self):
        program(f"{HOOKS}/mine", 'cat > /run/got; echo "$# $WORD" > /run/how')
        one = deployment("mi::n.e", {"a": 1}, inputs=inputs(n=5, t=True, m={"a": [1, None]}))
        self.deploy(one, WORD="inherited")
        one["inputs"] = inputs(n="5", t="True", m="{'a': [1, None]}")
        self.assertEqual((json.loads(read("/run/got")), read("/run/how")), (one, "0 inherited\n"))

    def test_what_a_site_hook_prints_becomes_the_result(self):
        for lines, expected in [
            ("echo '{\"x\": [1]}'; exit 5", {"x": [1]}),
            ("echo words; echo more >&2", result("words\n", "more\n")),
            ("exit 5", result(code=5)),
            ("true", {}),
        ]:
            program(f"{HOOKS}/mine", lines)
            self.deploy(one := deployment("mine"))
            self.assertEqual(self.sent(one), expected, lines)

    def test_the_first_directory_with_the_hook_wins(self):
        for place in ["/var/lib/heat-config/hooks", HOOKS, "/run/hooks"]:
            program(f"{place}/mine", trace(place))
            self.deploy(deployment("mine"), HEAT_CONFIG_HOOKS="/run/hooks")
            self.assertEqual(traced()[-1], place)

    def test_a_component_runs_its_first_config_for_the_action(self):
        configs = [
            {"actions": actions, "tool": "script", "config": script(trace(word))["config"]}
            for actions, word in [(["CREATE"], "a"), (["CREATE", "UPDATE"], "b")]
        ]
        each = [
            deployment("component", {"configs": configs}, inputs=inputs(deploy_action=action))
            for action in ["CREATE", "UPDATE", "DELETE"]
        ]
        self.deploy(*each)
        self.assertEqual((traced(), self.sent(each[2])), (["a", "b"], None))
        self.assertIsNone(read(f"{DEPLOYED}/{each[2]['id']}.json"))

    def test_merged_groups_are_left_alone(self):
        self.deploy(deployment("os-apply-config", {}), deployment("Heat::Ungrouped", {}))
        self.assertEqual(os.listdir(DEPLOYED), [])

    def test_a_result_reaches_heat(self):
        heat = Heat(self)
        write(LIST, [one := heat.awaiting(script("printf 42 > $heat_outputs_path.result"))])
        self.ok(run("55-heat-config"))
        self.assertEqual(heat.signals(one), [result(result="42")])

    def test_rebuilding_the_state_keeps_everything_from_running(self):
        one, merged = script(trace("ran")), deployment("os-apply-config", {})
        write(BOOT_DATA, {"deployments": [one, merged]})
        self.ok(run("heat-config-rebuild-deployed"))
        self.assertEqual(os.listdir("/var/run/heat-config/deployed"), [f"{one['id']}.json"])
        self.deploy(one)
        self.assertEqual(traced(), [])

    def test_a_missing_hook(self):
        self.deploy(one := deployment("absent"))
        code = (self.sent(one) or {}).get("deploy_status_code")
        self.differs("Missing hook", code, python=None, heatshield=1)

    def test_a_hook_that_policy_does_not_name(self):
        write("/etc/heatshield/policy.toml")
        self.deploy(script(trace("ran")))
        self.differs("Grants", traced(), python=["ran"], heatshield=[])

    def test_an_id_that_is_a_path(self):
        program(f"{HOOKS}/mine", "true")
        self.deploy(deployment("mine", id="../outside"))
        left = os.path.exists("/var/lib/heat-config/outside.json")
        self.differs("Ids and names", left, python=True, heatshield=False)

    def test_a_pass_that_is_killed_during_a_hook(self):
        heat = Heat(self)
        write(LIST, [one := heat.awaiting(script("kill -9 $(cat /run/pid)"))])
        killed = run("sh", "-c", "echo $$ > /run/pid; exec 55-heat-config >/dev/null 2>&1")
        self.assertEqual(killed.returncode, -9)
        self.ok(run("55-heat-config"))
        self.differs("Interrupted hook", heat.codes(one), python=[], heatshield=[1])
