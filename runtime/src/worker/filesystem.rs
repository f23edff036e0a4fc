//! Directory grants, and noticing what they refuse.
//!
//! Wasmtime does the enforcing. But a guest's libc answers "not found" for a path outside every
//! preopened directory without asking the host, so nobody would learn which grant is missing.
//! We therefore preopen `/` too, as a decoy, and wrap each call that takes a path.
//!
//! Libraries look at each directory on the way to a path. So those above a grant seem to be there,
//! though all that a hook learns of them is made up.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use wasmtime::component::{Linker, Resource};
use wasmtime::error::Context;
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::preopens::Host as _;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorStat, DescriptorType, ErrorCode, HostDescriptor, MetadataHashValue,
    OpenFlags, PathFlags,
};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use super::protocol::{Mount, Request};
use super::{State, tell};
use crate::capability::files::Refusal;
use crate::confine::{Wall, path_of};
use crate::paths::normalized;

/// The version under which wasmtime links WASI. A test of refusals fails if it moves on.
pub const WASI: &str = "0.2.12";

const MADE_UP_DIRECTORY: DescriptorStat = DescriptorStat {
    type_: DescriptorType::Directory,
    link_count: 1,
    size: 0,
    data_access_timestamp: None,
    data_modification_timestamp: None,
    status_change_timestamp: None,
};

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
        let path = normalized(&base.join(path));
        let is_below = |mount: &PathBuf| *mount != path && mount.starts_with(&path);
        let is_above_a_grant = access != Access::Write && self.preopened.keys().any(is_below);
        Attempt { path, access, climbs, is_above_a_grant, kind }
    }
}

/// One path of one call.
pub(super) struct Attempt {
    path: PathBuf,
    access: Access,
    climbs: bool,
    is_above_a_grant: bool,
    kind: fn(String) -> Refusal,
}

impl Attempt {
    /// A number to stand for the inode, if the path is a directory that is made up.
    pub(super) fn made_up(&self) -> Option<u64> {
        (self.is_above_a_grant && self.access != Access::Read).then(|| {
            let mut hasher = DefaultHasher::new();
            self.path.hash(&mut hasher);
            hasher.finish()
        })
    }

    pub(super) fn as_no_link(&self) -> Option<ErrorCode> {
        self.made_up().map(|_| ErrorCode::Invalid)
    }

    pub(super) fn as_existing(&self) -> Option<ErrorCode> {
        self.is_above_a_grant.then_some(ErrorCode::Exist)
    }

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

/// Replaces a descriptor's method with one that passes through [`observed`]. What follows `;` may
/// answer in its place.
macro_rules! wrap {
    ($types:ident, $name:literal, $method:ident($($arg:ident: $type:ty),*), $($kind:ident($fd:ident, $path:ident)),* $(; $instead:expr)?) => {
        $types.func_wrap_async(
            concat!("[method]descriptor.", $name),
            |mut store: StoreContextMut<'_, State>, ($($arg,)*): ($($type,)*)| {
                Box::new(async move {
                    let state = store.data_mut();
                    let attempts = [$(state.mounts.attempt(&$fd, &$path, Refusal::$kind)),*];
                    $(if let Some(answer) = attempts.first().and_then($instead) {
                        return Ok((answer,));
                    })?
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
    wrap!(types, "stat-at", stat_at(fd: Fd, flags: PathFlags, path: String), Read(fd, path);
        |it| it.made_up().map(|_| Ok(MADE_UP_DIRECTORY)));
    wrap!(types, "metadata-hash-at", metadata_hash_at(fd: Fd, flags: PathFlags, path: String), Read(fd, path);
        |it| it.made_up().map(|lower| Ok(MetadataHashValue { lower, upper: 0 })));
    wrap!(types, "readlink-at", readlink_at(fd: Fd, path: String), Read(fd, path);
        |it| it.as_no_link().map(Err));
    wrap!(types, "unlink-file-at", unlink_file_at(fd: Fd, path: String), Write(fd, path));
    wrap!(types, "remove-directory-at", remove_directory_at(fd: Fd, path: String), Write(fd, path));
    wrap!(types, "create-directory-at", create_directory_at(fd: Fd, path: String), WriteDir(fd, path);
        |it| it.as_existing().map(Err));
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

pub(super) fn symlink_at(state: &State, (fd, target, path): (Fd, String, String)) -> Answer<()> {
    let link = state.mounts.attempt(&fd, &path, Refusal::Write).path;
    let made = state.writable.link(target, &link, false)?;
    Ok((made.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => ErrorCode::Exist,
        ErrorKind::NotFound => ErrorCode::NoEntry,
        ErrorKind::NotADirectory => ErrorCode::NotDirectory,
        _ => ErrorCode::NotPermitted,
    }),))
}
