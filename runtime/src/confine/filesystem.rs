//! Landlock: which files a confined process can reach.

use std::path::{Path, PathBuf};

use anyhow::Result;
use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, make_bitflags, path_beneath_rules,
};

use super::{Role, Wall, path_of};

/// What programs need in order to start. Nothing here is secret on an ordinary system.
const SYSTEM: &[&str] = &[
    "/bin",
    "/lib",
    "/lib32",
    "/lib64",
    "/sbin",
    "/usr",
    "/dev/random",
    "/dev/urandom",
    "/etc/alternatives",
    "/etc/debian_version",
    "/etc/group",
    "/etc/hostname",
    "/etc/hosts",
    "/etc/ld.so.cache",
    "/etc/locale.alias",
    "/etc/localtime",
    "/etc/magic",
    "/etc/mime.types",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/pki/tls/openssl.cnf",
    "/etc/redhat-release",
    "/etc/resolv.conf",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/timezone",
    "/proc/cpuinfo",
    "/proc/filesystems",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/uptime",
    "/proc/version",
    "/sys/devices/system/cpu",
];
const SINKS: [&str; 3] = ["/dev/full", "/dev/null", "/dev/zero"];
const TERMINALS: [&str; 2] = ["/dev/pts", "/dev/tty"];

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | ReadDir});
/// No symlinks, FIFOs, sockets or devices, since root's programs read these directories later.
const WRITE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{
    ReadFile | ReadDir | WriteFile | Truncate | MakeReg | MakeDir | RemoveFile | RemoveDir
});

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    Denied,
    Left,
}

/// A ruleset that allows nothing of what this ABI can restrict.
pub fn denying_all(abi: i32, network: Network) -> Result<RulesetCreated, RulesetError> {
    let abi = ABI::from(abi);
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if !AccessNet::from_all(abi).is_empty() && network == Network::Denied {
        ruleset = ruleset.handle_access(AccessNet::from_all(abi))?;
    }
    if !Scope::from_all(abi).is_empty() {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    ruleset.create()
}

pub fn ruleset(wall: &Wall, role: Role) -> Result<Option<RulesetCreated>> {
    // Root of a copy may do as it likes with all that it can name.
    if wall.landlock == 0 || role == Role::Program && wall.root_of.is_some() {
        return Ok(None);
    }
    let abi = ABI::from(wall.landlock);
    // In a private view, a program has a network of its own.
    let has_loopback = role == Role::Program && wall.view.is_some();
    let network = if has_loopback { Network::Left } else { Network::Denied };
    let mut ruleset =
        denying_all(wall.landlock, network)?.add_rules(path_beneath_rules(&wall.code, READ))?;
    let mut allow = |paths: Vec<&Path>, rights: BitFlags<AccessFs>| {
        let opened = Vec::from_iter(paths.into_iter().flat_map(|path| wall.open(path)));
        let rules =
            path_beneath_rules(opened.iter().map(path_of), rights & AccessFs::from_all(abi));
        (&mut ruleset).add_rules(rules).map(drop)
    };
    let home: Vec<&Path> = wall.home.as_deref().into_iter().collect();
    let read: Vec<&Path> = wall.read.iter().map(PathBuf::as_path).collect();
    let write: Vec<&Path> = wall.write.iter().map(PathBuf::as_path).collect();
    match role {
        Role::Worker => {
            allow(read, READ)?;
            allow([home, write].concat(), WRITE | AccessFs::Refer)?;
        }
        Role::Program => {
            let run = AccessFs::Execute;
            allow([read, SYSTEM.iter().map(Path::new).collect()].concat(), READ | run)?;
            allow(SINKS.map(Path::new).into(), WRITE)?;
            // Landlock moves no directory to where it would gain a right. So this one, useless
            // without capabilities, keeps a directory full of links from being moved in from home.
            allow(write, WRITE | run | AccessFs::Refer | AccessFs::MakeBlock)?;
            // Scripts make links and FIFOs, and home is deleted after the run.
            let own = WRITE | run | make_bitflags!(AccessFs::{Refer | MakeSym | MakeFifo});
            allow(home.clone(), own)?;
            if wall.view.is_some() {
                allow(vec![Path::new("/")], READ | run)?;
                allow(TERMINALS.map(Path::new).into(), WRITE | AccessFs::IoctlDev)?;
                let sockets = AccessFs::MakeSock | AccessFs::ResolveUnix;
                allow(home, sockets)?;
                // A right holds for all that is below its directory, a grant in /tmp included.
                for dir in &wall.temporary {
                    let rights = if overlaps(dir, &wall.write) {
                        WRITE | run | AccessFs::Refer
                    } else if overlaps(dir, &wall.read) {
                        own
                    } else {
                        own | sockets
                    };
                    allow(vec![dir], rights)?;
                }
            }
        }
    }
    Ok(Some(ruleset))
}

fn overlaps(dir: &Path, grants: &[PathBuf]) -> bool {
    let mut grants = grants.iter().flat_map(|grant| grant.canonicalize());
    grants.any(|grant| grant.starts_with(dir) || dir.starts_with(grant))
}
