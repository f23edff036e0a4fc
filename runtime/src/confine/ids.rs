//! Who a confined process is.

use std::{fs, io};

use anyhow::{Context, Result, ensure};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

use crate::model::Digest;
use crate::paths::Paths;

/// Ids that neither Debian, Fedora nor systemd hands out.
const SPARE_IDS: std::ops::Range<u32> = 60_706..61_184;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    /// The user `heatshield` or, where no package made one, an id that nobody has.
    ///
    /// `None` if this process cannot become another user.
    pub fn dedicated(paths: &Paths) -> Option<Self> {
        let passwd = fs::read_to_string("/etc/passwd").unwrap_or_default();
        let packaged = find(&passwd, "heatshield").filter(|_| paths.is_system());
        let user = packaged.or_else(|| {
            let taken = passwd + &fs::read_to_string("/etc/group").unwrap_or_default();
            // Each root starts elsewhere, so agents that share a machine rarely share an id.
            let [high, low, ..] = *Digest::of(paths.root().as_os_str().as_encoded_bytes()).bytes();
            let start = usize::from(u16::from_be_bytes([high, low])) % SPARE_IDS.len();
            let mut ids = SPARE_IDS.cycle().skip(start).take(SPARE_IDS.len());
            let id = ids.find(|id| !taken.contains(&format!(":{id}:")))?;
            Some(Self { uid: id, gid: id })
        });
        user.filter(Self::is_reachable)
    }

    /// The user that policy names.
    pub fn named(name: &str) -> Result<Self> {
        let user = find(&fs::read_to_string("/etc/passwd")?, name);
        let user = user.with_context(|| format!("the user {name:?} is not in /etc/passwd"))?;
        ensure!(user.uid != 0, "policy's `user` cannot be root");
        ensure!(user.is_reachable(), "only root can run a hook as the user {name:?}");
        Ok(user)
    }

    /// In a user namespace, even root has only the ids that were mapped into it.
    fn is_reachable(&self) -> bool {
        let covers = |line: &str| {
            let numbers: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
            matches!(numbers[..], [first, _, count] if (first..first + count).contains(&self.uid.into()))
        };
        let map = fs::read_to_string("/proc/self/uid_map");
        geteuid().is_root() && self.uid != 0 && map.map_or(true, |map| map.lines().any(covers))
    }
}

/// Reads the file itself, so that a static binary needs no name service.
fn find(passwd: &str, name: &str) -> Option<User> {
    passwd.lines().find_map(|line| match line.split(':').collect::<Vec<&str>>()[..] {
        [found, _, uid, gid, ..] if found == name => {
            Some(User { uid: uid.parse().ok()?, gid: gid.parse().ok()? })
        }
        _ => None,
    })
}

pub fn drop_privileges(user: Option<User>, any_owner: bool) -> io::Result<()> {
    if let Some(user) = user {
        let (uid, gid) = (Uid::from_raw(user.uid), Gid::from_raw(user.gid));
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
    }
    let kept = match any_owner {
        true => thread::capabilities(None)?.permitted & CapabilitySet::DAC_OVERRIDE,
        false => CapabilitySet::empty(),
    };
    let inheritable = CapabilitySet::empty();
    Ok(thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable },
    )?)
}
