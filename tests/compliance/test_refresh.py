"""os-refresh-config."""

import fcntl
import os

from heat import Heat, deployment, script
from image import (
    PARTS,
    TEMPLATES,
    Case,
    install_element,
    mode,
    program,
    read,
    run,
    trace,
    traced,
    wait_until,
    write,
)

LOCK = "/var/run/os-refresh-config.lock"


def part(name, lines=None):
    program(f"{PARTS}/{name}", lines or trace(os.path.basename(name)))


def refresh(*flags, **env):
    return run("os-refresh-config", *flags, **env)


class Phases(Case):
    def test_prints_its_phases_and_its_base(self):
        phases = "pre-configure\tconfigure\tpost-configure\tmigration\n"
        self.assertEqual(self.ok(refresh("--print-phases")), phases)
        self.assertEqual(refresh("--print-base").stdout, f"{PARTS}\n")
        os.makedirs("/opt/stack/os-config-refresh")
        self.assertEqual(refresh("--print-base").stdout, "/opt/stack/os-config-refresh\n")
        os.makedirs(PARTS)
        self.assertEqual(refresh("--print-base").stdout, f"{PARTS}\n")
        self.assertEqual(refresh("--print-base", OS_REFRESH_CONFIG_BASE_DIR="/x").stdout, "/x\n")

    def test_is_silent_with_no_phases(self):
        ran = refresh()
        self.assertEqual((ran.returncode, ran.stdout, ran.stderr), (0, "", ""))

    def test_a_bad_flag_is_status_2(self):
        self.assertEqual(refresh("--log-level", "LOUD").returncode, 2)

    def test_phases_run_in_order(self):
        phases = ["pre-configure", "configure", "post-configure", "migration"]
        for phase in [*phases, "error", "other"]:
            part(f"{phase}.d/{phase}")
        self.ok(refresh())
        self.assertEqual(traced(), phases)

    def test_parts_run_by_leading_number_and_then_by_bytes(self):
        names = ["-1-m", "0-q", "B", "a", "9-a", "010-z", "10-b", "100-c"]
        for name in names:
            part(f"configure.d/{name}")
        self.ok(refresh())
        self.assertEqual(traced(), names)

    def test_only_executables_with_plain_names_are_parts(self):
        for name in ["1-dot.sh", "2-tilde~", "3-dir/inner"]:
            part(f"configure.d/{name}")
        write(f"{PARTS}/configure.d/4-text", trace("text"))
        os.symlink(program("/run/elsewhere", trace("link")), f"{PARTS}/configure.d/5-link")
        write(f"{PARTS}/configure.d/6-bare", f"[[ 1 ]] && {trace('bare')}", 0o755)
        self.ok(refresh())
        self.ok(refresh(RUN_PARTS_REGEX=r"\.sh$"))
        self.assertEqual(traced(), ["link", "bare", "1-dot.sh"])

    def test_parts_inherit_streams_and_environment(self):
        part("configure.d/show", 'echo "$# $WORD"; echo aside >&2')
        ran = refresh(WORD="hello")
        self.assertEqual(self.ok(ran), "0 hello\n")
        self.assertIn("aside\n", ran.stderr)

    def test_environment_files_are_sourced_afresh_for_each_phase_in_byte_order(self):
        write(f"{PARTS}/environment.d/9-a.bash", 'export SEEN="${SEEN}a"; LOCAL=x')
        write(f"{PARTS}/environment.d/10-b", 'export SEEN="${SEEN}b"; unset GONE')
        write(f"{PARTS}/environment.d/old~", "export SEEN=backup")
        for phase in ["pre-configure", "migration"]:
            part(f"{phase}.d/show", trace("$SEEN$LOCAL$GONE"))
        self.ok(refresh(SEEN="_", GONE="here"))
        self.assertEqual(traced(), ["_ba", "_ba"])

    def test_the_first_failure_ends_the_run_and_calls_the_error_handlers(self):
        part("configure.d/10-fail", "exit 7")
        for name in ["configure.d/20-next", "migration.d/last", "error.d/10-handler"]:
            part(name)
        part("error.d/20-broken", "exit 9")
        self.assertEqual((refresh().returncode, traced()), (1, ["10-handler"]))

    def test_the_timeout_kills_every_descendant(self):
        part("configure.d/hang", "sleep 600 & echo $! > /run/pid; wait")
        part("error.d/handler")
        self.assertEqual((refresh("--timeout", "3").returncode, traced()), (1, ["handler"]))
        wait_until(lambda: not os.path.exists(f"/proc/{read('/run/pid').strip()}/exe"))

    def test_the_lock_is_exclusive_and_left_empty(self):
        part("configure.d/nested", f"os-refresh-config; {trace('$?')}")
        self.ok(refresh())
        self.assertEqual((traced(), read(LOCK), mode(LOCK)), (["11"], "", 0o644))
        with open("/run/other.lock", "w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            self.assertEqual(refresh("--lockfile", held.name).returncode, 11)


class Deployments(Case):
    def refresh(self, *deployments):
        metadata = {"deployments": deployments, "os-collect-config": {"collectors": ["local"]}}
        return refresh(OS_CONFIG_FILES=write("/run/metadata.json", metadata))

    def test_the_heat_agents_element_deploys(self):
        install_element()
        heat = Heat(self)
        awaited = heat.awaiting(script("echo hello"))
        self.ok(self.refresh(awaited))
        self.assertEqual(heat.signals(awaited)[0]["deploy_stdout"], "hello\n")

    def test_an_image_without_the_element(self):
        self.ok(self.refresh(script(trace("ran"))))
        self.differs("Built-in steps", traced(), python=[], heatshield=["ran"])

    def test_a_failure_before_the_deployments(self):
        install_element()
        part("configure.d/10-fail", "false")
        heat = Heat(self)
        awaited = heat.awaiting(script("true"))
        self.assertEqual(self.refresh(awaited).returncode, 1)
        self.differs("Failed refresh", heat.codes(awaited), python=[], heatshield=[1])

    def test_a_merged_deployment_that_waits(self):
        install_element()
        write(f"{TEMPLATES}/etc/own", "{{colour}}")
        heat = Heat(self)
        awaited = heat.awaiting(deployment("os-apply-config", {"colour": "green"}))
        self.ok(self.refresh(awaited))
        self.differs("Signals for merged groups", heat.codes(awaited), python=[], heatshield=[0])
