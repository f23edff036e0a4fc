//! Directory grants, and noticing what they refuse.
//!
//! Wasmtime does the enforcing. But a guest's libc answers "not found" for a path outside every
//! preopened directory without asking the host, so nobody would learn which grant is missing.
//! We therefore preopen `/` too, as a decoy, and wrap each call that takes a path.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use wasmtime::component::{Linker, Resource};
use wasmtime::error::Context;
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::preopens::Host as _;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, ErrorCode, HostDescriptor, OpenFlags, PathFlags,
};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use super::protocol::{Mount, Request};
use super::{State, tell};
use crate::capability::files::Refusal;
use crate::confine::{Wall, path_of};
use crate::paths::normalized;

/// The version under which wasmtime links WASI. A test of refusals fails if it moves on.
const WASI: &str = "0.2.12";

type Fd = Resource<Descriptor>;
type Answer<T> = Result<(Result<T, ErrorCode>,)>;

#[derive(Clone, Copy, PartialEq)]
enum Access {
    None,
    Read,
    Write,
    /// Only the copies of granted files are here.
    Copies,
}

pub struct Mounts {
    preopened: HashMap<PathBuf, Access>,
    /// Where each descriptor that the hook holds points.
    open: HashMap<u32, (PathBuf, Access)>,
}

impl Mounts {
    pub fn open(mounts: &[Mount], wall: &Wall, wasi: &mut WasiCtxBuilder) -> Result<Self> {
        let mut preopened = HashMap::new();
        for mount in mounts {
            let (perms, access) = match mount.writable {
                true => (FsPerms::ReadWrite, Access::Write),
                false if mount.host == mount.guest => (FsPerms::ReadOnly, Access::Read),
                false => (FsPerms::ReadOnly, Access::Copies),
            };
            let failed = || format!("failed to open the grant {}", mount.host.display());
            let dir = wall.open(&mount.host).with_context(failed)?;
            let opened = wasi.preopened_dir(path_of(&dir), mount.guest.to_string_lossy(), perms);
            opened.with_context(failed)?;
            preopened.insert(mount.guest.clone(), access);
        }
        let config_dir = mounts.first().context("the job has no config dir")?;
        wasi.initial_cwd(config_dir.guest.to_string_lossy());
        if !preopened.contains_key(Path::new("/")) {
            // Backed by what the hook has anyway, so the decoy cannot become a hole.
            wasi.preopened_dir(path_of(&wall.open(&config_dir.host)?), "/", FsPerms::ReadOnly)?;
            preopened.insert("/".into(), Access::None);
        }
        Ok(Self { preopened, open: HashMap::new() })
    }

    pub(super) fn note_preopened(&mut self, fd: u32, path: &str) {
        self.open.insert(fd, (path.into(), self.preopened[Path::new(path)]));
    }

    pub(super) fn note_opened(&mut self, fd: u32, attempt: Attempt) {
        self.open.insert(fd, (attempt.path, attempt.access));
    }

    pub(super) fn attempt(&self, fd: &Fd, path: &str, kind: fn(String) -> Refusal) -> Attempt {
        let (base, access) =
            self.open.get(&fd.rep()).cloned().unwrap_or(("/".into(), Access::None));
        let climbs = Path::new(path).components().any(|part| part == Component::ParentDir);
        Attempt { path: normalized(&base.join(path)), access, climbs, kind }
    }
}

/// One path of one call.
pub(super) struct Attempt {
    path: PathBuf,
    access: Access,
    climbs: bool,
    kind: fn(String) -> Refusal,
}

impl Attempt {
    fn refusal(&self, code: ErrorCode) -> Option<Refusal> {
        let path = self.path.to_string_lossy().into_owned();
        let asked = (self.kind)(path.clone());
        let reads = matches!(asked, Refusal::Read(_));
        match (self.access, code) {
            (Access::None, _) | (Access::Copies, ErrorCode::NoEntry) => Some(asked),
            (Access::Read | Access::Copies, ErrorCode::NotPermitted) if !reads => Some(asked),
            (_, ErrorCode::NotPermitted) if self.climbs => Some(asked),
            (_, ErrorCode::NotPermitted) => Some(Refusal::Escape(path)),
            _ => None,
        }
    }
}

/// Makes a call unless it concerns the decoy, and tells the pass if it was refused.
pub(super) async fn observed<T>(
    attempts: &[Attempt],
    call: impl Future<Output = FsResult<T>>,
) -> Answer<T> {
    let decoy = attempts.iter().find(|attempt| attempt.access == Access::None);
    let code = match decoy {
        Some(_) => ErrorCode::NotPermitted,
        None => match call.await {
            Ok(value) => return Ok((Ok(value),)),
            Err(error) => error.downcast()?,
        },
    };
    let unwritable = attempts.iter().find(|attempt| attempt.access != Access::Write);
    match decoy.or(unwritable).or(attempts.first()).and_then(|attempt| attempt.refusal(code)) {
        Some(refusal) => refuse(refusal),
        None => Ok((Err(code),)),
    }
}

fn refuse<T>(refusal: Refusal) -> Answer<T> {
    tell(&Request::Refused(refusal))?;
    Ok((Err(ErrorCode::NotPermitted),))
}

/// Replaces a descriptor's method with one that passes through [`observed`].
macro_rules! wrap {
    ($types:ident, $name:literal, $method:ident($($arg:ident: $type:ty),*), $($kind:ident($fd:ident, $path:ident)),*) => {
        $types.func_wrap_async(
            concat!("[method]descriptor.", $name),
            |mut store: StoreContextMut<'_, State>, ($($arg,)*): ($($type,)*)| {
                Box::new(async move {
                    let state = store.data_mut();
                    let attempts = [$(state.mounts.attempt(&$fd, &$path, Refusal::$kind)),*];
                    observed(&attempts, state.filesystem().$method($($arg),*)).await
                })
            },
        )?
    };
}

pub fn watch(linker: &mut Linker<State>) -> Result<()> {
    linker.allow_shadowing(true);
    let mut preopens = linker.instance(&format!("wasi:filesystem/preopens@{WASI}"))?;
    preopens.func_wrap("get-directories", |mut store: StoreContextMut<'_, State>, (): ()| {
        let state = store.data_mut();
        let directories = state.filesystem().get_directories()?;
        for (fd, path) in &directories {
            state.mounts.note_preopened(fd.rep(), path);
        }
        Ok((directories,))
    })?;

    let mut types = linker.instance(&format!("wasi:filesystem/types@{WASI}"))?;
    types.func_wrap_async("[method]descriptor.open-at", |mut store, arguments| {
        Box::new(async move { open_at(store.data_mut(), arguments).await })
    })?;
    types.func_wrap("[method]descriptor.symlink-at", |store, arguments| {
        symlink_at(store.data(), arguments)
    })?;
    wrap!(types, "stat-at", stat_at(fd: Fd, flags: PathFlags, path: String), Read(fd, path));
    wrap!(types, "unlink-file-at", unlink_file_at(fd: Fd, path: String), Write(fd, path));
    wrap!(types, "remove-directory-at", remove_directory_at(fd: Fd, path: String), Write(fd, path));
    wrap!(types, "create-directory-at", create_directory_at(fd: Fd, path: String), WriteDir(fd, path));
    wrap!(types, "rename-at", rename_at(fd: Fd, old: String, to: Fd, new: String), Write(fd, old), Write(to, new));
    wrap!(types, "link-at", link_at(fd: Fd, flags: PathFlags, old: String, to: Fd, new: String), Write(fd, old), Write(to, new));
    Ok(())
}

async fn open_at(
    state: &mut State,
    (fd, how, path, open, flags): (Fd, PathFlags, String, OpenFlags, DescriptorFlags),
) -> Answer<Fd> {
    let writes = flags.contains(DescriptorFlags::WRITE)
        || open.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE);
    let kind = if writes { Refusal::Write } else { Refusal::Read };
    let attempts = [state.mounts.attempt(&fd, &path, kind)];
    let answer =
        observed(&attempts, state.filesystem().open_at(fd, how, path, open, flags)).await?;
    if let (Ok(opened), [attempt]) = (&answer.0, attempts) {
        state.mounts.note_opened(opened.rep(), attempt);
    }
    Ok(answer)
}

pub(super) fn symlink_at(state: &State, (fd, _, path): (Fd, String, String)) -> Answer<()> {
    let link = state.mounts.attempt(&fd, &path, Refusal::Symlink).path;
    refuse(Refusal::Symlink(link.to_string_lossy().into()))
}
