//! The facts about a machine on which a spec depends. `sandbox::observe_machine` gathers them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{SpecRefusal, ViewKind};
use crate::model::Digest;
use crate::paths::{self, Paths};

/// Ids that neither Debian, Fedora nor systemd hands out.
const SPARE_IDS: Range<u32> = 60_706..61_184;

pub struct Machine {
    pub paths: Paths,
    /// The agent's environment, and the directory that a relative path in it starts from.
    pub variables: BTreeMap<OsString, OsString>,
    pub current_dir: PathBuf,
    pub is_root: bool,
    /// The text of `/etc/passwd` and `/etc/group`. A static binary cannot use name services.
    pub passwd: String,
    pub groups: String,
    /// In a user namespace, even root has only the ids that were mapped into it.
    pub mapped_uids: Vec<Range<u64>>,
    /// The Landlock ABI that can be used, or 0.
    pub landlock_abi: i32,
    /// Where a path leads once its links are followed.
    pub resolve: fn(&Path) -> PathBuf,
    /// Tries to make such a view, and says why it failed. That takes time, so it is asked late.
    pub try_view: fn(&Paths, ViewKind) -> Result<(), String>,
    /// Whether the agent has a cgroup in which it may make one for each run.
    pub has_cgroup: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl Machine {
    /// The same users and paths, but as root on a kernel that lacks nothing.
    pub fn at_its_best(self) -> Self {
        let mapped_uids = Vec::from_iter(Some(0..u64::MAX));
        let (landlock_abi, try_view) = (i32::MAX, |_: &Paths, _| Ok(()));
        Self { is_root: true, mapped_uids, landlock_abi, try_view, has_cgroup: true, ..self }
    }

    /// Why such a view cannot be made here, if it cannot.
    pub fn view(&self, kind: ViewKind) -> Result<(), String> {
        if self.is_root {
            (self.try_view)(&self.paths, kind)
        } else {
            Err("the agent is not root".into())
        }
    }

    /// A default location, or what an environment variable puts in its place.
    pub(super) fn location(&self, variable: &str, default: impl AsRef<Path>) -> PathBuf {
        match self.variables.get(&OsString::from(variable)).filter(|value| !value.is_empty()) {
            Some(named) => paths::normalized(&self.current_dir.join(named)),
            None => self.paths.at(default),
        }
    }

    /// The user `heatshield` or, where no package made one, an id that nobody has.
    ///
    /// `None` if this process cannot become another user.
    pub fn dedicated_user(&self) -> Option<User> {
        let packaged = self.find_user("heatshield").filter(|_| self.paths.is_system());
        packaged.or_else(|| self.spare_user()).filter(|user| self.can_become(*user))
    }

    /// The user that policy's `user` names.
    pub(super) fn named_user(&self, name: &str) -> Result<User, SpecRefusal> {
        let refusal = |cause: &str, fix: &str| {
            Err(SpecRefusal { cause: format!("the user {name:?} {cause}"), fix: fix.into() })
        };
        match self.find_user(name) {
            None => refusal("is not in /etc/passwd", "add that user, or correct `user` in policy"),
            Some(User { uid: 0, .. }) => {
                refusal("is root, and policy's `user` cannot be root", "name another user")
            }
            Some(user) if !self.can_become(user) => refusal(
                "is out of reach, since only root can run a hook as another user",
                "run heatshield as root, or remove `user` from policy",
            ),
            Some(user) => Ok(user),
        }
    }

    fn find_user(&self, name: &str) -> Option<User> {
        self.passwd.lines().find_map(|line| match line.split(':').collect::<Vec<&str>>()[..] {
            [found, _, uid, gid, ..] if found == name => {
                Some(User { uid: uid.parse().ok()?, gid: gid.parse().ok()? })
            }
            _ => None,
        })
    }

    fn spare_user(&self) -> Option<User> {
        // Each root starts elsewhere, so agents that share a machine rarely share an id.
        let [high, low, ..] = *Digest::of(self.paths.root().as_os_str().as_encoded_bytes()).bytes();
        let start = usize::from(u16::from_be_bytes([high, low])) % SPARE_IDS.len();
        let is_free = |id: &u32| {
            let field = format!(":{id}:");
            !self.passwd.contains(&field) && !self.groups.contains(&field)
        };
        let id = SPARE_IDS.cycle().skip(start).take(SPARE_IDS.len()).find(is_free)?;
        Some(User { uid: id, gid: id })
    }

    /// Whether those below 2³¹ are all mapped, as they are outside a user namespace.
    pub(super) fn has_every_id(&self) -> bool {
        self.mapped_uids.iter().any(|ids| ids.start == 0 && ids.end >= 1 << 31)
    }

    fn can_become(&self, user: User) -> bool {
        let is_mapped = self.mapped_uids.iter().any(|ids| ids.contains(&user.uid.into()));
        self.is_root && user.uid != 0 && is_mapped
    }
}
