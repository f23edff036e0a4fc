//! Owners and groups of the files in `write`. A worker cannot chown, so the pass does.
//!
//! A hook that runs as root may give its own files to anyone. One that runs as an ordinary user
//! gains nothing that the kernel would refuse that user, since others trust a file for its owner.

use std::io;
use std::ops::RangeInclusive;
use std::path::Path;

use cap_std::fs::{Dir, Metadata, MetadataExt};
use rustix::fs::{Gid, Uid, fchmod, fchown};
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

use super::files;
use crate::text::clipped;

#[derive(Debug, Deserialize, Serialize)]
pub struct SetOwner {
    pub path: String,
    pub user: Option<String>,
    pub group: Option<String>,
    /// If the file is the draft of an atomic write.
    pub replacing: Option<Replacing>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Replacing {
    /// The name beside the draft that it is to take. That file's owner and group are kept.
    pub name: String,
    /// The draft gets this once it has its owner.
    pub mode: u32,
}

/// What a run may do to owners. All ids are the machine's.
pub struct Authority {
    /// The users whose files the hook may change.
    pub owners: RangeInclusive<u32>,
    /// The ids that exist for the hook. It knows the first of them as 0.
    pub ids: RangeInclusive<u32>,
    /// The uid and gid of a hook that is an ordinary user.
    pub user: Option<(u32, u32)>,
}

/// `accounts` reads `/etc/passwd` or `/etc/group` as the run sees it.
pub fn set(
    granted: &Dir,
    relative: &Path,
    request: &SetOwner,
    authority: &Authority,
    accounts: impl Fn(&Path) -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    let look_up = |name: &Option<String>, what: &str, file: &str| {
        let id = |name: &str| {
            let id = id_of(name, &String::from_utf8_lossy(&accounts(Path::new(file))?));
            let id = id.and_then(|id| id.checked_add(*authority.ids.start()));
            id.filter(|id| authority.ids.contains(id)).ok_or_else(|| {
                io::Error::other(format!("there is no {what} {:?} in {file}", clipped(name, 80)))
            })
        };
        name.as_deref().map(id).transpose()
    };
    let uid = look_up(&request.user, "user", "/etc/passwd");
    let gid = look_up(&request.group, "group", "/etc/group");
    let (file, found) = files::open_to_change(granted, relative, "owner")?;
    if let Some((own_uid, own_gid)) = authority.user {
        // An unknown name gets the same answer, so that a tenant cannot list the accounts.
        let is_among = |id: &io::Result<Option<u32>>, allowed: [u32; 2]| {
            id.as_ref().is_ok_and(|id| id.is_none_or(|id| allowed.contains(&id)))
        };
        if !is_among(&uid, [own_uid, found.uid()]) || !is_among(&gid, [own_gid, found.gid()]) {
            return Err(io::Error::other(format!(
                "the hook runs as the ordinary user {own_uid}:{own_gid}, so it cannot give a file \
                 to another; that takes an operator's hook with `write` and no `user`, or \
                 exec = \"isolated\""
            )));
        }
    }
    let (uid, gid) = (uid?, gid?);
    let change = |uid: Option<u32>, gid: Option<u32>| {
        let uid = uid.filter(|uid| *uid != found.uid()).map(Uid::from_raw);
        let gid = gid.filter(|gid| *gid != found.gid()).map(Gid::from_raw);
        if uid.is_none() && gid.is_none() {
            // A second run finds the file given away already, and that is no failure.
            return Ok(());
        }
        files::check_owner(&found, &authority.owners)?;
        Ok::<_, io::Error>(fchown(&file, uid, gid)?)
    };
    let Some(Replacing { name, mode }) = &request.replacing else { return change(uid, gid) };

    files::check_owner(&found, &authority.owners)?;
    let old = file_to_follow(granted, &relative.with_file_name(name), authority);
    let kept = |id: fn(&Metadata) -> u32| old.as_ref().map(id);
    match change(uid.or(kept(Metadata::uid)), gid.or(kept(Metadata::gid))) {
        // An agent that is not root may replace a file whose owner it cannot keep.
        Err(_) if !geteuid().is_root() => change(uid, gid)?,
        changed => changed?,
    }
    Ok(fchmod(&file, (mode & 0o777).into())?)
}

/// The file that is being replaced, if the new one is to have its owner and group.
fn file_to_follow(granted: &Dir, relative: &Path, authority: &Authority) -> Option<Metadata> {
    let old = granted.symlink_metadata(relative).ok().filter(Metadata::is_file)?;
    let dir = granted.metadata(Path::new(".").join(relative.parent()?)).ok()?;
    // Where others can write, one of them could have put a file there so as to be given a secret.
    let hooks_own = authority.user.map_or(*authority.owners.start(), |(uid, _)| uid);
    let may_be_planted = dir.mode() & 0o022 != 0 && ![dir.uid(), hooks_own].contains(&old.uid());
    let is_in_reach = authority.user.is_none_or(|(uid, _)| uid == old.uid())
        && [old.uid(), old.gid()].iter().all(|id| authority.ids.contains(id));
    (is_in_reach && !may_be_planted).then_some(old)
}

/// A name wins over a number, as with `chown`.
fn id_of(name: &str, accounts: &str) -> Option<u32> {
    let listed = accounts.lines().find_map(|line| {
        let mut fields = line.split(':');
        (fields.next() == Some(name)).then(|| fields.nth(1))?
    });
    listed.unwrap_or(name).parse().ok()
}
