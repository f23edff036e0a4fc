//! What a hook in any language must be able to do. Each directory here holds one such hook.

pub mod table;

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::support::*;

const CONFIG_DIR: &str = "var/lib/heat-config/heat-config-conformance";
const TEXT: &str = "Grüße, 世界 😀 \"quoted\" \\ <&>";

/// It notes its arguments. Every unit is active, none is enabled, and `app-broken` does not start.
const SYSTEMCTL: &str = r#"#!/bin/sh
echo "$*" >>"$HEATSHIELD_ROOT/calls"
case $* in
*broken*) echo "Job failed." >&2; exit 1;;
*is-active*) echo active;;
*is-enabled*) echo disabled; exit 1;;
esac
"#;

/// A server with the component as its hook `conformance`.
pub struct Suite<'a> {
    node: Node,
    component: &'a Path,
}

fn case(name: &str) -> Value {
    let outputs = json!([{"name": "result"}, {"name": "error", "error_output": true}]);
    deployment("conformance", "").with("options", json!({"case": name})).with("outputs", outputs)
}

fn typed(inputs: &Value) -> Value {
    let inputs = inputs.as_object().unwrap().iter();
    inputs.fold(case("types"), |case, (name, value)| case.with_input(name, value.clone()))
}

impl<'a> Suite<'a> {
    pub fn new(component: &'a Path) -> Self {
        let suite = Self { node: Node::new(), component };
        suite.grant("");
        suite
    }

    /// All but HTTP, which not every language has.
    pub fn check(&self) -> &Self {
        self.reads_every_type();
        self.names_a_bad_input_without_its_value();
        self.sees_the_whole_deployment();
        self.prints_fails_and_panics();
        self.keeps_files_in_the_config_dir();
        self.is_refused_other_files_until_granted();
        self.runs_programs();
        self.prunes();
        self
    }

    /// What interface 1.1.0 has added.
    pub fn check_additions(&self) -> &Self {
        self.has_a_key_and_with_a_grant_the_host_name();
        self.sets_and_keeps_owners();
        self.makes_links();
        self.controls_units();
        self.makes_temporary_files();
        self.says_where_it_crashed_or_ran_out_of_time();
        self.grant("");
        self
    }

    fn has_a_key_and_with_a_grant_the_host_name(&self) {
        self.grant("");
        let grant = r#"read = ["/etc/hostname"]"#;
        self.node.deploy(case("identify")).failed_with(grant);
        self.grant(grant);
        let name = rustix::system::uname().nodename().to_str().unwrap().to_owned();
        assert_eq!(
            self.result(case("identify")),
            json!(["e963d5f12e0e4a891f441eb0df1373d7", name])
        );
    }

    fn sets_and_keeps_owners(&self) {
        let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        // Only root can give a file away.
        let (uid, gid) = if is_root() { (1234, 4321) } else { own };
        let (user, group) = (uid.to_string(), gid.to_string());
        let owned = case("own").with_input("user", user).with_input("group", group);
        self.grant("write = ['{root}/srv']");
        self.result(owned.with_input("path", self.node.at("srv")));
        self.result(
            case("write").with_input("path", self.node.at("srv/kept")).with_input("text", ""),
        );
        for (file, mode) in [("srv/written", 0o640), ("srv/given", 0o750), ("srv/kept", 0o600)] {
            let found = self.node.path(file).metadata().unwrap();
            assert_eq!(
                (found.uid(), found.gid(), self.node.mode(file)),
                (uid, gid, mode),
                "{file}"
            );
        }
    }

    /// The result of a case that must need no grant, not even one that it gets over.
    fn result_with_no_refusal(&self, name: &str) -> Value {
        self.grant("");
        let sent = case(name);
        let result = self.result(sent.clone());
        let audit = self.node.read(&format!("var/lib/heatshield/logs/{}.audit", sent.id()));
        assert_contains(audit, r#""refusals": []"#);
        result
    }

    fn makes_temporary_files(&self) {
        let file = self.result_with_no_refusal("temporary");
        assert!(!Path::new(file.as_str().unwrap()).parent().unwrap().exists());
    }

    /// For the languages whose standard library has time zones.
    #[allow(dead_code)] // Only the live tests build those.
    pub fn check_time_zones(&self) -> &Self {
        assert_eq!(self.result_with_no_refusal("zone"), "2026-07-01T14:00:00+02:00");
        self
    }

    fn says_where_it_crashed_or_ran_out_of_time(&self) {
        let stuck = |how: &str| self.node.deploy(case("get-stuck").with_input("how", how));
        self.grant("memory = '128MiB'");
        stuck("crash").failed_with("stuck");
        assert_contains(stuck("grow").failed_with("memory = ").text("error"), "stuck");

        for how in ["spin", "sleep", "run"] {
            // On a busy machine, a short limit may end the hook before it gets that far.
            let errors = [1, 4, 16, 64].into_iter().map(|seconds| {
                self.grant(&format!("timeout = '{seconds}s'\nexec = 'host'"));
                stuck(how).failed_with("limit on time").text("error").to_owned()
            });
            assert!(
                errors.inspect(|error| println!("{error}")).any(|error| error.contains("stuck"))
            );
        }
    }

    fn makes_links(&self) {
        let link = |target: &str| {
            case("link").with_input("path", self.node.at("srv/link")).with_input("text", target)
        };
        self.grant("write = ['{root}/srv']");
        self.result(link("first"));
        self.result(link("naïve"));
        self.node.deploy(link("/etc")).failed_with("must both lie in `write`");
        assert_eq!(self.node.path("srv/link").read_link().unwrap(), Path::new("naïve"));
    }

    fn controls_units(&self) {
        self.node.write_program("bin/systemctl", SYSTEMCTL);
        let deploy = |unit: &str| {
            let mut apply = self.node.apply_command(&case("units").with_input("text", unit));
            Ran::of(apply.env("PATH", self.node.at("bin"))).applied().remove(0)
        };
        self.grant("");
        deploy("app").failed_with("services = ");
        assert!(!self.node.path("calls").exists());

        self.grant("services = ['app*']");
        assert_eq!(deploy("app").complete()["result"], json!([true, false]));
        let calls = self.node.read("calls");
        let words = calls.split_whitespace().filter(|word| !word.starts_with("--"));
        assert_eq!(
            Vec::from_iter(words).join(" ").replace(" app.service", ","),
            "start, stop, restart, try-restart, reload, reload-or-restart, enable, disable, \
             daemon-reload is-active, is-enabled,"
        );
        deploy("app-broken").failed_with("Job failed.");
    }

    fn grant(&self, lines: &str) {
        self.node.policy(&format!("[hook.conformance]\nsource = {:?}\n{lines}", self.component));
    }

    #[track_caller]
    fn result(&self, deployment: Value) -> Value {
        self.node.deploy(deployment).complete()["result"].clone()
    }

    fn reads_every_type(&self) {
        let plain = json!({
            "text": TEXT, "whole": -7, "fraction": 2.5, "flag": true, "ports": [80, 443],
            "anything": {"key": [1, null, TEXT, {"deep": false}]}, "optional": 3,
        });
        assert_eq!(self.result(typed(&plain)), plain);

        let as_heat_sends_them = json!({
            "text": {"é": [1, null]}, "whole": "8080", "fraction": " 0.5", "flag": "False",
            "ports": "80, 443", "anything": "1", "optional": "",
        });
        let converted = json!({
            "text": "{\"\\u00e9\": [1, null]}", "whole": 8080, "fraction": 0.5, "flag": false,
            "ports": [80, 443], "anything": "1", "optional": null,
        });
        assert_eq!(self.result(typed(&as_heat_sends_them)), converted);
    }

    fn names_a_bad_input_without_its_value(&self) {
        let bad = self.node.deploy(typed(&json!({"text": "", "whole": "hunter2"})));
        assert_contains(bad.failed_with("bad input").text("error"), "`whole` must be ");
        assert!(!bad.signal().to_string().contains("hunter2"));
        self.node.deploy(case("types")).failed_with("bad input: `text` is missing");
    }

    fn sees_the_whole_deployment(&self) {
        let sent = case("describe")
            .with("name", TEXT)
            .with("config", json!({"key": [TEXT]}))
            .with_input("deploy_action", "UPDATE");
        let applied = Ran::of(self.node.apply_command(&sent).env("HEAT_CONFORMANCE", "set"));
        let described = json!({
            "identity": [sent.id(), TEXT, "conformance", "UPDATE"],
            "config": {"key": [TEXT]},
            "outputs": [["result", false], ["error", true]],
            "config_dir": self.node.at(CONFIG_DIR),
            "created": sent["creation_time"],
            "variable": "set",
        });
        assert_eq!(applied.applied()[0].complete()["result"], described);
    }

    fn prints_fails_and_panics(&self) {
        let printed = self.node.deploy(case("print").with_input("text", TEXT));
        assert_eq!(printed.complete()["deploy_stderr"], format!("{TEXT}\n"));
        assert_eq!(printed.text("deploy_stdout").trim_end(), TEXT);

        let failed = self.node.deploy(case("fail").with_input("text", TEXT));
        assert_eq!(failed.failed_with(TEXT).signal()["deploy_status_code"], 7);
        assert_eq!([failed.text("error"), failed.text("result")], [TEXT, "partial"]);

        let panicked = self.node.deploy(case("panic"));
        assert_ne!(panicked.failed_with("as asked").text("error"), "");
        assert!(!panicked.text("error").contains("refused"), "{panicked:?}");
    }

    fn keeps_files_in_the_config_dir(&self) {
        // Large enough to wake a garbage collector, and to take many reads and writes.
        let long = TEXT.repeat(100_000);
        self.result(case("write").with_input("path", "naïve file").with_input("text", &*long));
        let file = format!("{CONFIG_DIR}/naïve file");
        assert!(self.node.read(&file) == long);
        assert_eq!(self.node.mode(&file), 0o600);
        assert!(self.result(case("read").with_input("path", self.node.at(&file))) == long);

        assert_eq!(self.result(case("tree")), json!(["tool"]));
        let modes = ["a/b", "a/b/tool"].map(|path| self.node.mode(&format!("{CONFIG_DIR}/{path}")));
        assert_eq!(modes, [0o750, 0o755]);
    }

    fn is_refused_other_files_until_granted(&self) {
        let file = self.node.write("etc/app/app.conf", "old");
        let read = || case("read").with_input("path", &*file);
        let write = || case("write").with_input("path", &*file).with_input("text", "new");
        let grant = format!("write = [{:?}]", self.node.at("etc/app"));
        self.node.deploy(read()).failed_with(&format!("read = [{file:?}]"));
        self.node.deploy(write()).failed_with(&grant);
        assert_eq!(self.node.read("etc/app/app.conf"), "old");

        self.grant(&grant);
        self.result(write());
        assert_eq!(self.result(read()), "new");
    }

    fn runs_programs(&self) {
        let run =
            |how: &str, argv: Value| case("run").with_input("how", how).with_input("argv", argv);
        let shell =
            || json!(["sh", "-c", "echo \"$(cat) $WORD $PWD $0\"; echo err >&2; exit 3", "a b"]);
        assert_eq!(self.result(run("capture", shell())), "denied");
        self.node.deploy(run("run", shell())).failed_with("exec = ");

        self.grant("exec = 'host'");
        let finished = json!([3, "in é / a b\n", "err\n"]);
        for (how, result, streamed) in [
            ("run", json!([3]), "before in é / a b"),
            ("tee", finished.clone(), "before in é / a b"),
            ("capture", finished, "before"),
        ] {
            let ran = self.node.deploy(run(how, shell()));
            assert_eq!(ran.complete()["result"], result);
            assert_eq!(ran.text("deploy_stdout").replace('\n', " ").trim_end(), streamed);
        }
        assert_eq!(self.result(run("capture", json!(["no-such-program"]))), "not found");
        let slow = run("capture", json!(["sleep", "600"])).with_input("timeout", 50);
        assert_eq!(self.result(slow), "timed out");
        self.grant("");
    }

    fn prunes(&self) {
        let prune = |current: Value| {
            let file = self.node.write("current.json", current.to_string());
            let component = self.component.to_str().unwrap();
            self.node.run(&["hook", "run", component, "--prune", "--deployment", &file])
        };
        prune(case("").with_input("text", TEXT)).ok();
        assert_eq!(self.node.read(&format!("{CONFIG_DIR}/kept")), TEXT);
        let failed = prune(case(""));
        assert_eq!((failed.code, &*failed.stdout), (1, "failed: bad input: `text` is missing\n"));
    }

    pub fn check_http(&self) {
        let server = Listener::answering(|request| {
            Answer { status: 201, ..Answer::body(request.body.clone()) }.header("X-Reply", "yes")
        });
        let (url, long) = (format!("{}/path?query=1", server.url), TEXT.repeat(5000));
        let request = || case("http").with_input("url", &*url).with_input("text", &*long);
        let grant = format!("http = [{:?}]", server.url);
        self.node.deploy(request()).failed_with(&grant);
        assert!(server.received().is_empty());

        self.grant(&grant);
        assert!(self.result(request()) == json!([201, "yes", long]));
        let seen = &server.received()[0];
        assert_eq!((&*seen.path, seen.header("X-Word")), ("/path?query=1", Some("sesame")));
    }
}
