//! `files`: modes, owners, links and atomic writes. The worker writes the content itself, behind its
//! own walls and limits, and asks the pass only for what it may not do.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use wasmtime::Result;

use super::link::bindings::heatshield::hook::files::{Host, Owner};
use super::protocol::{Mount, Request};
use super::{State, ask, tell};
use crate::capability;
use crate::capability::files::{Refusal, SetMode, draft_name};
use crate::capability::links::Link;
use crate::capability::owners::{Replacing, SetOwner};
use crate::confine::{Wall, path_of};
use crate::paths::normalized;

/// The outer error ends the run, and the inner one is the hook's to handle.
type Answer<T> = Result<io::Result<T>>;

/// The directories that the hook may write.
pub struct Writable(Vec<(PathBuf, Dir)>);

/// A new file beside the one that it stands in for. Dropping it removes it, if it is still there.
struct Draft {
    dir: Dir,
    name: String,
    file: File,
}

impl Writable {
    pub fn open(mounts: &[Mount], wall: &Wall) -> io::Result<Self> {
        let open = |mount: &Mount| {
            let found = wall.open(&mount.host)?;
            let dir = Dir::open_ambient_dir(path_of(&found), cap_std::ambient_authority())?;
            Ok((mount.guest.clone(), dir))
        };
        mounts.iter().filter(|mount| mount.writable).map(open).collect::<Result<_, _>>().map(Self)
    }

    /// The directory that holds `path`, and the name in it. The pass is told of a refusal.
    fn locate(&self, path: &str) -> Answer<(Dir, String)> {
        let refuse = |refusal: Refusal| {
            tell(&Request::Refused(refusal)).map(|()| Err(io::Error::other("not granted")))
        };
        let mut grants = self.0.iter();
        let found =
            grants.find_map(|(base, dir)| Some((dir, Path::new(path).strip_prefix(base).ok()?)));
        let Some((grant, rest)) = found else { return refuse(Refusal::Write(path.into())) };
        let Some((parent, name)) = rest.parent().zip(rest.file_name()) else {
            return Ok(Err(ErrorKind::IsADirectory.into()));
        };
        match grant.open_dir(Path::new(".").join(parent)) {
            // This error is cap-std's own, for a path that leaves the directory.
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied
                    && error.raw_os_error().is_none() =>
            {
                refuse(Refusal::Escape(path.into()))
            }
            opened => Ok(opened.map(|dir| (dir, name.to_string_lossy().into_owned()))),
        }
    }

    fn write(&self, path: &str, content: &[u8], mode: u32, owner: Owner) -> Answer<()> {
        let (dir, name) = match self.locate(path)? {
            Ok(found) => found,
            Err(error) => return Ok(Err(error)),
        };
        let replaces = dir.symlink_metadata(&name).is_ok();
        // The umask takes 022 away. Most files need nothing of the pass.
        let is_plain =
            !replaces && mode & 0o022 == 0 && owner.user.is_none() && owner.group.is_none();
        let fill = |mut draft: Draft| {
            draft.file.write_all(content)?;
            // A power cut must not trade the old content for an empty file.
            if replaces { draft.file.sync_all().map(|()| draft) } else { Ok(draft) }
        };
        let draft = match Draft::create(dir, if is_plain { mode } else { 0o600 }).and_then(fill) {
            Ok(draft) => draft,
            Err(error) => return Ok(Err(error)),
        };
        let mut ready = Ok(());
        if !is_plain {
            ready = ask_to_change(capability::Request::SetOwner(SetOwner {
                path: Path::new(path).with_file_name(&draft.name).to_string_lossy().into(),
                user: owner.user,
                group: owner.group,
                replacing: Some(Replacing { name: name.clone(), mode }),
            }))?;
        }
        Ok(ready.and_then(|()| draft.dir.rename(&draft.name, &draft.dir, &name)))
    }

    pub fn link(&self, target: String, path: &Path, may_replace: bool) -> Answer<()> {
        let path = normalized(path).to_string_lossy().into_owned();
        let draft = self.locate(&path)?.and_then(|(dir, name)| {
            if !may_replace && dir.symlink_metadata(name).is_ok() {
                return Err(ErrorKind::AlreadyExists.into());
            }
            Draft::create(dir, 0o600)
        });
        match draft {
            Ok(draft) => {
                let link = Link { path, target, draft: draft.name.clone() };
                ask_to_change(capability::Request::Link(link))
            }
            Err(error) => Ok(Err(error)),
        }
    }
}

impl Draft {
    fn create(dir: Dir, mode: u32) -> io::Result<Self> {
        let name = draft_name();
        Ok(Self { file: create_new(&dir, &name, mode)?, dir, name })
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = self.dir.remove_file(&self.name);
    }
}

fn create_new(dir: &Dir, name: &str, mode: u32) -> io::Result<File> {
    dir.open_with(name, OpenOptions::new().write(true).create_new(true).mode(mode & 0o777))
}

fn ask_to_change(request: capability::Request) -> Answer<()> {
    Ok(ask::<Result<(), String>>(request)?.map_err(io::Error::other))
}

fn in_words(answer: Answer<()>) -> Result<Result<(), String>> {
    Ok(answer?.map_err(|error| error.to_string()))
}

impl Host for State {
    fn set_mode(&mut self, path: String, mode: u32) -> Result<Result<(), String>> {
        ask(capability::Request::SetMode(SetMode { path, mode }))
    }

    fn create(&mut self, path: String, mode: u32) -> Result<Result<(), String>> {
        let found = self.writable.locate(&path)?;
        in_words(Ok(found.and_then(|(dir, name)| create_new(&dir, &name, mode).map(drop))))
    }

    fn write(
        &mut self,
        path: String,
        content: Vec<u8>,
        mode: u32,
        owner: Owner,
    ) -> Result<Result<(), String>> {
        in_words(self.writable.write(&path, &content, mode, owner))
    }

    fn set_owner(
        &mut self,
        path: String,
        Owner { user, group }: Owner,
    ) -> Result<Result<(), String>> {
        ask(capability::Request::SetOwner(SetOwner { path, user, group, replacing: None }))
    }

    fn symlink(&mut self, target: String, path: String) -> Result<Result<(), String>> {
        in_words(self.writable.link(target, Path::new(&path), true))
    }
}
