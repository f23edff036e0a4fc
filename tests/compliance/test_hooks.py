"""The hooks, called by name. Their tools are fakes that record how they were called."""

import json
import os

from heat import deployment, inputs, result, script
from image import BIN, BOOT_DATA, HOOKS, LIST, TEMPLATES, Case, mode, program, read, run, write

WORK = "/var/lib/heat-config/heat-config"
OUTPUTS = "/var/run/heat-config/heat-config"


def fake(name, lines=""):
    record = 'echo "$*" >> /run/calls; pwd > /run/cwd; env -0 > /run/env'
    program(f"{BIN}/{name}", f"{record}\n{lines}")


def calls():
    return read("/run/calls").splitlines()


def variables(prefix):
    pairs = (entry.split("=", 1) for entry in read("/run/env").split("\0") if entry)
    return {name.removeprefix(prefix): value for name, value in pairs if name.startswith(prefix)}


def hook(one, **env):
    """The hook's result, or None if it gave none."""
    ran = run(f"{HOOKS}/{one['group']}", stdin=one, **env)
    return json.loads(ran.stdout) if ran.returncode == 0 and ran.stdout else None


class Script(Case):
    def test_streams_status_and_outputs(self):
        lines = r"""printf 'o\377'; echo e >&2; printf ' a\r\nb ' > $heat_outputs_path.result
            echo x > $heat_outputs_path.undeclared; echo x > $heat_outputs_path.deploy_stdout; exit 3"""
        outputs = [{"name": name} for name in ["result", "absent", "deploy_stdout"]]
        expected = result("o\ufffd", "e\n", 3, result=" a\nb ")
        self.assertEqual(hook(script(lines, outputs=outputs)), expected)

    def test_where_and_how_it_runs(self):
        one = script('echo "$0 $# $PWD $heat_outputs_path $WORD"; cat', outputs=None)
        file = f"{WORK}-script/{one['id']}"
        said = f"{file} 0 {WORK}-script {OUTPUTS}-script/{one['id']} inherited\n"
        self.assertEqual(hook(one, WORD="inherited"), result(said))
        self.assertEqual((read(file), mode(file)), (one["config"], 0o700))
        self.assertEqual((mode(f"{WORK}-script"), mode(f"{OUTPUTS}-script")), (0o700, 0o700))
        hook(one, HEAT_SCRIPT_WORKING="/run/w", HEAT_SCRIPT_OUTPUTS="/run/o")
        self.assertEqual((os.listdir("/run/w"), os.listdir("/run/o")), ([one["id"]], []))

    def test_inputs_are_variables(self):
        given = inputs(text="a 'b'\n$c") + inputs("Json", map={"k": ["é"]})
        said = hook(script('printf "%s|" "$text" "$map"', inputs=given))["deploy_stdout"]
        self.assertEqual(said, "a 'b'\n$c|" + '{"k": ["\\u00e9"]}|')

    def test_a_killed_script_has_a_negative_status(self):
        self.assertEqual(hook(script("kill -TERM $$")), result(code=-15))

    def test_invalid_json_is_status_1(self):
        self.assertEqual(run(f"{HOOKS}/script", stdin="{").returncode, 1)

    def test_an_input_that_is_not_text(self):
        seen = hook(script("echo $n", inputs=inputs("Number", n=5)))
        self.differs("Inputs that are not text", seen, python=None, heatshield=result("5\n"))

    def test_an_output_that_is_not_utf_8(self):
        seen = hook(script(r"printf '\377' > $heat_outputs_path.result"))
        self.differs("Bad bytes", seen, python=None, heatshield=result(result="\ufffd"))

    def test_a_shorter_script_under_the_same_id(self):
        hook(first := script("echo 1\necho 2"))
        seen = hook(script("echo 3", id=first["id"]))["deploy_stdout"]
        self.differs("Rewritten files", seen, python="3\n2\n", heatshield="3\n")


class Puppet(Case):
    def test_the_command_its_facts_and_its_logs(self):
        fake(
            "puppet", "echo out; echo err >&2; printf 42 > $FACTER_heat_outputs_path.result; exit 2"
        )
        one = deployment("puppet", "notice(1)", inputs=inputs(word="hello"))
        self.assertEqual(hook(one), result("out\n", "err\n", result="42"))
        manifest = f"{WORK}-puppet/{one['id']}.pp"
        command = f"apply --color false --detailed-exitcodes --logdest console {manifest}"
        self.assertEqual((calls(), read("/run/cwd")), ([command], f"{WORK}-puppet\n"))
        self.assertEqual((read(manifest), mode(manifest)), ("notice(1)", 0o700))
        self.assertEqual(variables("FACTER_")["word"], "hello")
        log = f"/var/run/heat-config/deployed/2026-01-02-03-04-05Z-{one['id']}"
        self.assertEqual((read(f"{log}-stdout.log"), read(f"{log}-stderr.log")), ("out\n", "err\n"))

    def test_options(self):
        fake("puppet", "exit 6")
        switches = {
            f"enable_{name}": name != "facter" for name in ["facter", "hiera", "debug", "verbose"]
        }
        options = {"modulepath": "/m", "tags": "a,b", **switches}
        one = deployment("puppet", options=options, inputs=inputs("Json", map={"k": 1}))
        self.assertEqual(hook(one), result(code=6))
        logs = "--debug --logdest {0}debug.log --verbose --logdest {0}verbose.log"
        self.assertIn(
            f"--modulepath /m --tags a,b {logs.format('/var/log/puppet/heat-')} ", calls()[0]
        )
        data = "/etc/puppet/hieradata/heat_config_sample.json"
        self.assertEqual((read(data), mode(data)), ('{"map": {"k": 1}}', 0o600))
        facts = variables("FACTER_")
        self.assertEqual((facts["deploy_config_name"], facts.get("map")), ("sample", None))

    def test_a_tool_that_is_not_installed(self):
        seen = hook(deployment("puppet"), HEAT_PUPPET_CMD="absent-puppet") or {}
        named = (
            "absent-puppet" in seen.get("deploy_stderr", ""),
            seen.get("deploy_status_code", 0) != 0,
        )
        self.differs("Missing tool", named, python=(False, False), heatshield=(True, True))


class Files(Case):
    def test_hiera(self):
        config = {"hierarchy": ["one", "%{two}"], "datafiles": {"one": {"b": "é", "a": [1]}}}
        self.assertEqual(hook(deployment("hiera", config)), result())
        data, settings = "/etc/puppet/hieradata/one.json", "/etc/puppet/hiera.yaml"
        self.assertEqual(
            read(data), json.dumps(config["datafiles"]["one"], indent=4, sort_keys=True)
        )
        head = "\n---\n:backends:\n  - json\n:json:\n  :datadir: /etc/puppet/hieradata\n"
        self.assertEqual(read(settings), head + ":hierarchy:\n  - one\n  - %{two}\n")
        self.assertEqual((mode(data), mode(settings)), (0o600, 0o600))

    def test_hiera_beside_legacy_data(self):
        write(BOOT_DATA, {"hiera": {"datafiles": {"old": {}}}})
        hook(deployment("hiera", {"datafiles": {"one": {}}}))
        written = read("/etc/puppet/hieradata/one.json")
        self.differs("hiera: legacy data", written, python=None, heatshield="{}")

    def test_json_file(self):
        write("/etc/kept.json", "x" * 99, 0o640)
        config = {"/etc/new/dir/a.json": {"b": "é", "a": None}, "/etc/kept.json": [1]}
        self.assertEqual(hook(deployment("json-file", config)), result())
        for path, value in config.items():
            self.assertEqual(read(path), json.dumps(value, indent=4, sort_keys=True))
        modes = [mode(path) for path in [*config, "/etc/new/dir", "/etc/new"]]
        self.assertEqual(modes, [0o644, 0o640, 0o700, 0o755])


class Tools(Case):
    def test_apply_config(self):
        write(BOOT_DATA, {"colour": "green"})
        write(f"{TEMPLATES}/etc/colour", "{{colour}}")
        self.assertEqual(hook(deployment("apply-config"))["deploy_status_code"], 0)
        self.assertEqual(read("/etc/colour"), "green")

    def test_ansible(self):
        fake("ansible-playbook", "echo out; exit 4")
        options = {"modulepath": "/m", "tags": "t", "skip_tags": "s"}
        one = deployment("ansible", "- hosts: all", options=options, inputs=inputs("Number", n=5))
        self.assertEqual(hook(one), result("out\n", code=4))
        start = f"{WORK}-ansible/{one['id']}"
        flags = "-i localhost, --module-path /m --skip-tags s --tags t"
        self.assertEqual(
            calls(), [f"{flags} {start}_playbook.yaml --extra-vars @{start}_variables.json"]
        )
        outputs = f"{OUTPUTS}-ansible/{one['id']}"
        given = {"n": 5, "heat_config_id": one["id"], "heat_outputs_path": outputs}
        self.assertEqual(json.loads(read(f"{start}_variables.json")), given)

    def test_cfn_init(self):
        fake("cfn-init", "echo out")
        self.assertEqual(hook(deployment("cfn-init", '{"config": {}}')), result("out\n"))
        written = json.loads(read("/var/cache/heat-cfntools/last_metadata"))
        self.assertEqual((written, calls()), ({"AWS::CloudFormation::Init": {"config": {}}}, [""]))

    def test_docker_cmd(self):
        fake("docker", '[ "$1" != inspect ]')
        config = {
            "web": {"image": "w", "start_order": 1, "net": "host", "command": "serve --all"},
            "db": {"image": "d", "detach": False, "environment": ["A=1", ""], "volumes": ["/v:/v"]},
        }
        one = deployment("docker-cmd", config, inputs=inputs(deploy_stack_id="s/1"))
        self.assertEqual(hook(one), result())
        labels = (
            f"deploy_stack_id=s/1 deploy_resource_name=None config_id={one['id']} container_name=%s"
        )
        labels = " ".join(
            f"--label {label}" for label in [*labels.split(), "managed_by=docker-cmd"]
        )
        expected = [
            "inspect --format exists db",
            f"run --name db {labels % 'db'} --env=A=1 --volume=/v:/v d",
            "inspect --format exists web",
            f"run --name web {labels % 'web'} --detach=true --net=host w serve --all",
        ]
        self.assertEqual(calls(), expected)

    def test_docker_cmd_removes_what_heat_no_longer_lists(self):
        write(LIST, [kept := deployment("docker-cmd", {})])
        answers = f"""case "$*" in
            *config_id=gone) echo c1;; *config_id=*) echo c2;;
            *config_id*) echo gone; echo {kept["id"]};; *Names*) echo web-abc web;; esac"""
        fake("docker", answers)
        self.ok(run("50-heat-config-docker-cmd"))
        changes = [call for call in calls() if not call.startswith("ps ")]
        self.assertEqual(changes, ["rm -f c1", "rename web-abc web"])

    def test_docker_compose_from_its_file_to_its_removal(self):
        fake("docker-compose")
        self.assertEqual(run("50-heat-config-docker-compose").returncode, 1)
        one = deployment("docker-compose", {"web": {"ports": ["80"], "image": "w"}})
        project = f"{WORK}-docker-compose/sample"
        write(LIST, [one])
        self.ok(run("50-heat-config-docker-compose"))
        text = "web:\n  image: w\n  ports:\n  - '80'\n"
        self.assertEqual(read(f"{project}/docker-compose.yml"), text)
        self.assertEqual(hook(one), result())
        write(LIST, [])
        self.ok(run("50-heat-config-docker-compose"))
        self.assertEqual(
            (calls(), read("/run/cwd")), (["up -d --no-build", "kill"], f"{project}\n")
        )
        self.assertIsNone(read(f"{project}/docker-compose.yml"))
