//! `files`: modes, which WASI lacks. A worker cannot chmod, so it asks the pass to.

use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use wasmtime::Result;

use super::link::bindings::heatshield::hook::files::Host;
use super::protocol::{Mount, Request};
use super::{State, ask, tell};
use crate::capability;
use crate::capability::files::{Refusal, SetMode};
use crate::confine::{Wall, path_of};

/// The directories that the hook may write.
pub struct Writable(Vec<(PathBuf, Dir)>);

impl Writable {
    pub fn open(mounts: &[Mount], wall: &Wall) -> std::io::Result<Self> {
        let open = |mount: &Mount| {
            let found = wall.open(&mount.host)?;
            let dir = Dir::open_ambient_dir(path_of(&found), cap_std::ambient_authority())?;
            Ok((mount.guest.clone(), dir))
        };
        mounts.iter().filter(|mount| mount.writable).map(open).collect::<Result<_, _>>().map(Self)
    }

    fn locate<'a>(&self, path: &'a Path) -> Option<(&Dir, &'a Path)> {
        self.0.iter().find_map(|(base, dir)| Some((dir, path.strip_prefix(base).ok()?)))
    }
}

impl Host for State {
    fn set_mode(&mut self, path: String, mode: u32) -> Result<Result<(), String>> {
        ask(capability::Request::SetMode(SetMode { path, mode }))
    }

    fn create(&mut self, path: String, mode: u32) -> Result<Result<(), String>> {
        let Some((dir, rest)) = self.modes.locate(Path::new(&path)) else {
            tell(&Request::Refused(Refusal::Write(path)))?;
            return Ok(Err("not granted".into()));
        };
        let created =
            dir.open_with(rest, OpenOptions::new().write(true).create_new(true).mode(mode & 0o777));
        Ok(created.map(drop).map_err(|error| error.to_string()))
    }
}
