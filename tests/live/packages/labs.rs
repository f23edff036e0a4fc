//! The manual's page on labs, block by block, with the real Heat and a Debian that lacks heatshield.
//!
//! A block's first comment says where it runs, or which file it is. Only Nova and Debian's mirror
//! are stood in for.

use std::fs;
use std::path::Path;

use heatshield::files;

use super::guest::Guest;
use super::{released, tool};
use crate::lab::{Stack, lab_dir, poll};
use crate::support::*;

/// As on a real server, the agent may bring up a copy's loopback and open its low ports.
const OWN_NETWORK: [(&str, &str); 2] =
    [("GUEST_CAPABILITY", "CAP_NET_ADMIN"), ("SYSTEMD_NSPAWN_API_VFS_WRITABLE", "network")];

/// The computer is both the operator's and the student's.
struct Reader {
    computer: Node,
    server: Guest,
    mirror: Listener,
    is_booted: bool,
}

impl Reader {
    fn new() -> Self {
        let mirror = Listener::serving(tool("mirror"));
        let (computer, server) = (Node::new(), Guest::new());
        server.write("etc/apt/sources.list", format!("deb [trusted=yes] {} ./\n", mirror.url));
        server.take(&released("heatshield_", ".deb"));
        Self { computer, server, mirror, is_booted: false }
    }

    fn save(&self, name: &str, text: &str) {
        let nova = repository("tests/live/packages/nova-server.yaml");
        let text = text.replace("OS::Nova::Server", nova.to_str().unwrap());
        let text = text.replace("http://deb.debian.org", &self.mirror.url);
        // The page must have made the directory.
        let path = match name.strip_prefix('/') {
            Some(on_server) => self.server.path(on_server),
            None => self.computer.path(name),
        };
        fs::write(path, text).unwrap_or_else(|error| panic!("{name}: {error}"));
    }

    fn on_computer(&self, lines: &str) -> Ran {
        let bin = Path::new(BINARY).parent().unwrap();
        let lines = format!("eval \"$(\"$0\" env)\"; PATH=$1:$PATH\n{lines}");
        let mut shell = self.computer.program("sh");
        shell.args(["-ec", &lines]).arg(repository("tests/lab/heat-lab")).arg(bin);
        Ran::of(shell.env("HEAT_LAB_DIR", lab_dir()).env("HOME", self.computer.root()))
    }

    fn on_server(&mut self, lines: &str) -> Ran {
        if !self.is_booted {
            Stack::named("lab").unwrap().nested("server").boot(&self.server);
            self.server.boot_with(&OWN_NETWORK, &[&self.mirror]);
            self.is_booted = true;
        }
        // The page says to copy the public keys.
        for file in files::list(self.computer.root()).unwrap() {
            if file.extension().is_some_and(|end| end == "pub") {
                self.server.take(file.to_str().unwrap());
            }
        }
        self.server.sh(&format!("cd /root\n{lines}"))
    }
}

/// An ellipsis stands for any text.
#[track_caller]
fn assert_shows(printed: &str, shown: &str) {
    let mut rest = printed;
    for part in shown.split('…').map(str::trim) {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part} is not in:\n{rest}")).1;
    }
}

#[test]
fn the_page_leads_from_a_stock_image_to_a_working_class() {
    // The page's names are fixed, and an earlier run has left at least one.
    for name in ["student-7", "lab"] {
        Stack::named(name).inspect(Stack::delete);
        poll("an earlier stack to go", || Stack::named(name).is_none().then_some(()));
    }
    let page = fs::read_to_string(repository("docs/labs.md")).unwrap();
    let (mut reader, mut printed) = (Reader::new(), String::new());
    for block in page.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        match (language, text.lines().find_map(|line| line.strip_prefix("# "))) {
            ("text", _) => assert_shows(&printed, text),
            ("sh", Some("On the server, as root")) => printed = reader.on_server(text).ok(),
            ("sh", Some("On your computer" | "On a student's computer")) => {
                printed = reader.on_computer(text).ok();
            }
            (_, Some(name)) if !name.contains(' ') => reader.save(name, text),
            _ => panic!("this block has no place:\n{block}"),
        }
    }

    let server = &reader.server;
    assert!(!server.path("home/web").exists() && !server.read("etc/passwd").contains("\nweb:"));
    assert!(!server.read("var/lib/dpkg/status").contains("Package: busybox"));
    server.write("root/unsigned.json", deployment("student-7", "true").to_string());
    let unsigned = server.sh("heatshield apply --json /root/unsigned.json").applied();
    unsigned[0].failed_with("this one is unsigned");
    assert_eq!(server.sh("heatshield workspace list --json").json(), json!([]));
}
