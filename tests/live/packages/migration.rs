//! The packages over the real Python agent, and the way back. See `python-server.sh`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::released;
use crate::lab::lab_dir;
use crate::support::*;

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin";
const PYTHON_ROUND: &str = "os-collect-config --one-time --force";
/// Every file that either agent could put under an old name, with its kind, mode and content.
const OLD_NAMES: &str = r"find /opt /usr/bin /usr/local/bin /usr/libexec /usr/lib/systemd/system \
    /var/lib/heat-config/hooks \( -path '*/os-*config*' -o -path '*heat-config*' \) \
    -printf '%p %y %m %l\n' -type f -exec cksum {} + | sort";
const EARLY_SPEC: &str = "Name: heatshield-compat
Version: 0
Release: 1
Summary: Links as files
License: Apache-2.0
BuildArch: noarch
%description
%install
mkdir -p %{buildroot}/usr/bin
ln -s heatshield %{buildroot}/usr/bin/os-apply-config
%files
/usr/bin/os-apply-config
";

struct Server {
    namespaces: Child,
    files: Node,
    listed: Vec<Value>,
}

#[derive(Clone, Copy)]
enum Format {
    Deb,
    Rpm,
    Tarball,
}

impl Server {
    fn with_python_agent(layout: &str) -> Self {
        let files = Node::new();
        let mut start = Command::new(repository("tests/live/packages/python-server.sh"));
        start.arg(files.root()).arg(lab_dir().join("peer")).arg(layout);
        let mut namespaces = start.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut said = String::new();
        BufReader::new(namespaces.stdout.take().unwrap()).read_line(&mut said).unwrap();
        assert_eq!(said, "ready\n");
        Self { namespaces, files, listed: Vec::new() }
    }

    /// The agent under /opt is found last, as it is by a service that appends to its `PATH`.
    fn sh(&self, script: &str) -> Ran {
        let of = |kind| format!("/proc/{}/ns/{kind}", self.namespaces.id());
        let mut enter = Command::new("nsenter");
        enter.env_clear().env("PATH", format!("{SYSTEM_PATH}:/opt/heat/bin"));
        enter.env("HOME", self.files.root()).env("LC_ALL", "C").stdin(Stdio::null());
        enter.arg(format!("--mount={}", of("mnt"))).arg(format!("--net={}", of("net")));
        enter.arg(format!("--pid={}", of("pid_for_children")));
        Ran::of(enter.args(["sh", "-ec", script]))
    }

    fn list(&mut self, deployment: Value) {
        self.listed.push(deployment);
        self.files.write("heat/metadata", json!({"deployments": self.listed}).to_string());
    }

    /// Has a script add this word to /run/trace, in one round of an agent.
    #[track_caller]
    fn deploy(&mut self, word: &str, round: &str) {
        self.list(script(&format!("echo {word} >>/run/trace")));
        self.sh(round).ok();
    }

    /// What the installation said. It works under any umask.
    fn install(&self, format: Format) -> String {
        let both = |names: [&str; 2], end| names.map(|name| released(name, end)).join(" ");
        let install = match format {
            Format::Deb => {
                format!(
                    "dpkg --no-triggers -i {}",
                    both(["heatshield_", "heatshield-compat_"], ".deb")
                )
            }
            Format::Rpm => {
                format!("rpm --nodeps -U {}", both(["heatshield-", "heatshield-compat-"], ".rpm"))
            }
            Format::Tarball => format!(
                "mkdir ~/tarball; cd ~/tarball
                 tar --no-same-permissions --strip-components=1 -xf {}
                 ./install; heatshield links --install",
                released("heatshield-", ".tar.gz")
            ),
        };
        let compiled = "mkdir -p /var/lib/heatshield
            cp -P ~/var/lib/heatshield/compiled /var/lib/heatshield";
        self.sh(&format!("{compiled}; umask 077; exec 2>&1; {install}")).ok()
    }

    fn remove(&self, format: Format) {
        self.sh(match format {
            Format::Deb => "dpkg --no-triggers --purge heatshield-compat heatshield",
            Format::Rpm => "rpm --erase heatshield-compat heatshield",
            Format::Tarball => "~/tarball/install --remove; test ! -e /usr/local/bin/heatshield",
        })
        .ok();
    }

    fn program_behind(&self, name: &str) -> String {
        self.sh(&format!("basename $(realpath $(command -v {name}))")).ok().trim().into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its stdin, which ends it.
        let _ = self.namespaces.wait();
    }
}

fn loses_nothing(layout: &str, format: Format) {
    let mut server = Server::with_python_agent(layout);
    let before = server.sh(OLD_NAMES).ok();

    assert_contains(server.install(format), "belong to a Python agent");
    let during = server.sh(OLD_NAMES).ok();
    before.lines().for_each(|line| assert!(during.lines().any(|it| it == line), "lost: {line}"));
    for name in ["os-collect-config", "os-refresh-config", "os-apply-config", "heat-config-notify"]
    {
        assert_eq!(server.program_behind(name), name);
    }
    assert_eq!(server.sh("systemctl is-enabled heatshield").stdout, "disabled\n");
    assert_eq!(
        server.sh("stat -Lc %a $(command -v heatshield) /var/lib/heatshield").ok(),
        "755\n755\n"
    );
    server.deploy("beside", PYTHON_ROUND);
    assert_eq!(server.sh("cat /run/trace").ok(), "beside\n");

    server.sh("systemctl disable os-collect-config; heatshield links --install --force").ok();
    assert_eq!(server.program_behind("os-apply-config"), "heatshield");
    server.remove(format);
    assert_eq!(server.sh(OLD_NAMES).ok(), before);
}

#[test]
fn the_deb_spares_an_agent_from_pip() {
    loses_nothing("pip", Format::Deb);
}

#[test]
fn the_deb_hides_no_agent_under_opt() {
    loses_nothing("opt", Format::Deb);
}

/// `early` installs a compat package that has its links as files. `remove` removes today's.
fn upgrades_compat(format: Format, early: &str, remove: &str) {
    let server = Server::with_python_agent("opt");
    server.files.write("early.spec", EARLY_SPEC);
    server.sh(early).ok();
    server.install(format);
    assert_eq!(server.program_behind("os-apply-config"), "heatshield");

    server.sh(&format!("heatshield links /usr/local/bin; {remove} heatshield-compat")).ok();
    server.sh("test ! -L /usr/bin/os-apply-config; test -L /usr/local/bin/os-apply-config").ok();
}

#[test]
fn the_deb_keeps_the_names_that_an_early_one_had_and_its_removal_spares_the_operators() {
    let early = "mkdir -p -m 755 ~/early/DEBIAN ~/early/usr/bin; cd ~/early
        ln -s heatshield usr/bin/os-apply-config
        printf 'Package: heatshield-compat\\nVersion: 0\\nArchitecture: all\\n' >DEBIAN/control
        dpkg-deb --build . ../early.deb; dpkg --no-triggers -i ../early.deb";
    upgrades_compat(Format::Deb, early, "dpkg --no-triggers --remove");
}

#[test]
fn the_rpm_keeps_the_names_that_an_early_one_had_and_its_removal_spares_the_operators() {
    let early = "rpmbuild -bb ~/early.spec; rpm --nodeps -i ~/rpmbuild/RPMS/noarch/*.rpm";
    upgrades_compat(Format::Rpm, early, "rpm --erase");
}

#[test]
fn the_rpm_spares_an_agent_from_pip() {
    loses_nothing("pip", Format::Rpm);
}

#[test]
fn the_tarball_spares_an_agent_from_the_image_elements() {
    loses_nothing("elements", Format::Tarball);
}

/// The steps are those of docs/migrating.md.
#[test]
fn a_server_changes_agents_and_goes_back_with_its_merged_configs() {
    let mut server = Server::with_python_agent("elements");
    let colour = deployment("Heat::Ungrouped", json!({"colour": "green"})).with("name", "paint");
    server.list(colour);
    server.deploy("before", PYTHON_ROUND);
    let key = "os-apply-config --key colour";
    assert_eq!(server.sh(key).ok(), "green\n");

    server.install(Format::Deb);
    let said = server.sh("heatshield doctor --offline").ok();
    for difference in [
        "gets the Python agent, which knows no policy: /usr/local/bin/os-collect-config",
        "/usr/libexec/os-refresh-config/configure.d/55-heat-config",
        "sets Environment for the Python agent",
        "script: /var/lib/heat-config/hooks/script still serves it",
        "the configs \"paint\" stay merged",
        "merge_config = true",
    ] {
        assert_contains(&said, difference);
    }

    let take_names = "heatshield links --install --force";
    assert_contains(server.sh(take_names).stderr, "systemctl disable --now os-collect-config");
    assert_eq!(server.program_behind("os-apply-config"), "os-apply-config");
    server.sh(&format!("systemctl disable os-collect-config; {take_names}")).ok();
    assert!(!server.sh("heatshield doctor --offline").ok().contains("gets the Python agent"));
    server.deploy("during", "heatshield agent --once");
    assert_eq!(server.sh(key).ok(), "green\n");

    server.remove(Format::Deb);
    server.deploy("after", &format!("systemctl enable os-collect-config; {PYTHON_ROUND}"));
    assert_eq!(server.sh(&format!("cat /run/trace; {key}")).ok(), "before\nduring\nafter\ngreen\n");
}
