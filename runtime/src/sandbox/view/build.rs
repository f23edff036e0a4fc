//! Turns a plan into seeds and a list of mounts, and has those made.
//!
//! It runs in a thread with mounts of its own. That thread's working directory is the scaffold, a
//! small file system in memory that holds the seeds and the mount points of the lower layers.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::Parts;
use super::own_dirs::{self, THIS_BINARY};
use super::plan::{CONTROL_DIR, Plan, Shown};
use super::seed::Seed;
use super::stack::{DISK, Mount, Mounter, ROOT, SCAFFOLD};
use crate::changes::Layer;
use crate::confine::mounts::{self, Access};
use crate::confine::path_of;
use crate::files;

pub struct Built {
    pub parts: Parts,
    pub layers: Vec<Layer>,
    pub stand_ins: Vec<PathBuf>,
    /// The machine's file systems that the view lacks.
    pub left_out: Vec<PathBuf>,
}

/// What the paths below a place are shown by, until another place takes over.
#[derive(Clone)]
enum Region {
    /// An overlay of the machine's files.
    Overlay(Seed),
    /// Nothing but what is put into this seed.
    Blank(Seed),
    /// The machine's own directory, mounted as it is.
    Direct,
}

struct Builder<'a> {
    plan: &'a Plan,
    /// The places around the one in hand, outermost first.
    regions: Vec<(PathBuf, Region)>,
    mounts: Vec<(PathBuf, Mount)>,
    stand_ins: Vec<PathBuf>,
    left_out: Vec<PathBuf>,
    services: Option<UnixListener>,
}

pub fn build(plan: &Plan, dir: Option<TempDir>, users: Option<BorrowedFd<'_>>) -> Result<Built> {
    mounts::unshare_mounts().context("failed to make a mount namespace")?;
    rustix::process::umask(0o022.into());
    mounts::mount(c"tmpfs", Path::new(SCAFFOLD), 0, "mode=755")
        .context("failed to mount a tmpfs")?;
    std::env::set_current_dir(SCAFFOLD)?;
    // Mount options name the layers through this link, so any path will do for the directory.
    dir.as_ref().map(|dir| symlink(dir.path().canonicalize()?, DISK)).transpose()?;

    let (regions, mounts) = Default::default();
    let mut builder = Builder {
        plan,
        regions,
        mounts,
        stand_ins: Vec::new(),
        left_out: Vec::new(),
        services: None,
    };
    for (path, shown) in &plan.places {
        builder.show(path, shown).with_context(|| format!("failed to show {}", path.display()))?;
    }

    // A lower layer must not change once it is mounted, so this comes after all the seeding.
    let (mut mounter, mut failed) = (Mounter::new(plan, users)?, Vec::new());
    for (path, mount) in &builder.mounts {
        if failed.iter().any(|missing| path.starts_with(missing)) {
            continue;
        }
        match mounter.mount(path, mount) {
            Err(_) if matches!(mount, Mount::Overlay(_)) && !plan.needs(path) => {
                failed.push(path.clone())
            }
            mounted => mounted.with_context(|| format!("failed to mount {}", path.display()))?,
        }
    }
    builder.left_out.extend(failed);
    let root = mounts::open_exactly(Path::new(ROOT))?;
    for dir in &plan.made {
        let made = Path::new(ROOT).join(dir.strip_prefix("/")?);
        files::create_dir(&made, 0o700)?;
        chown(made, plan.user.map(|user| user.uid), plan.user.map(|user| user.gid))?;
    }

    let scaffold = mounts::open_exactly(Path::new("."))?;
    let namespace = fs::File::open("/proc/thread-self/ns/mnt")?.into();
    let Builder { stand_ins, left_out, services, .. } = builder;
    let parts = Parts { root, overlays: mounter.overlays, services, scaffold, namespace, dir };
    let layer = |seed: Seed| {
        let upper = parts.dir.as_ref()?.path().join(&seed.dir).join("upper");
        Some(Layer {
            covers: seed.covers,
            upper,
            seed: Some(path_of(&parts.scaffold).join(seed.dir)),
        })
    };
    let layers = mounter.layers.into_iter().filter_map(layer).collect();
    Ok(Built { parts, layers, stand_ins, left_out })
}

impl Builder<'_> {
    fn show(&mut self, path: &Path, shown: &Shown) -> Result<()> {
        self.regions.retain(|(place, _)| path.starts_with(place));
        let Some((_, around)) = self.regions.last().cloned() else {
            return self.show_root(shown);
        };
        let is_copy = self.plan.is_copy();
        match (shown, &around) {
            (Shown::Granted { writable }, _) if !is_copy => {
                self.bind_grant(path, *writable, &around)?
            }
            (Shown::Granted { .. }, _) => self.copy_grant(path, &around)?,

            (Shown::Mounted, Region::Overlay(seed)) if seed.shows_below(path) => {
                match path.symlink_metadata() {
                    Ok(found) if found.is_dir() => self.overlay(path, seed.is_over_filter)?,
                    Ok(found)
                        if found.is_file() && (!seed.is_over_filter || anyone_reads(&found)) =>
                    {
                        seed.copy(path, &found)?;
                    }
                    _ => self.left_out.push(path.into()),
                }
            }
            (Shown::LeftOut, Region::Overlay(seed)) => {
                // Even a look at it may hang, so its mount point is not seeded. A grant inside it
                // still gets an overlay.
                self.left_out.push(path.into());
                self.regions.push((path.into(), Region::Blank(seed.clone())));
            }

            (Shown::Hidden, Region::Overlay(seed)) => {
                if seed.shows_below(path) && path.parent().is_some_and(Path::is_dir) {
                    seed.mask(path)?;
                }
                self.regions.push((path.into(), Region::Blank(seed.clone())));
            }
            (Shown::Hidden, Region::Direct) if path.is_dir() => _ = self.blank_mount(path)?,
            (Shown::Hidden, Region::Direct) if path.exists() => {
                let empty = self.new_name();
                fs::write(&empty, "")
                    .and(fs::set_permissions(&empty, Permissions::from_mode(0)))?;
                self.mounts.push((path.into(), Mount::Own(empty, Access::ReadOnly)));
            }

            (Shown::EmptyUnlessGranted, Region::Overlay(seed)) if !seed.is_over_filter => {}
            (
                Shown::Empty | Shown::EmptyUnlessGranted | Shown::Kernel,
                Region::Overlay(seed) | Region::Blank(seed),
            ) => {
                self.empty(path, seed)?;
            }
            (Shown::Kernel, Region::Direct) => _ = self.blank_mount(path)?,
            // In a copy it is part of the overlay, so that a grant inside it can be committed.
            (Shown::Temporary, Region::Overlay(seed)) if is_copy => {
                self.empty(path, seed)?;
                fs::set_permissions(seed.at(path), Permissions::from_mode(0o1777))?;
            }
            (Shown::Temporary, Region::Overlay(_) | Region::Blank(_)) => {
                let dir = Path::new(DISK).join(self.new_name());
                fs::create_dir(&dir)
                    .and(fs::set_permissions(&dir, Permissions::from_mode(0o1777)))?;
                self.own_mount(path, dir, Access::Writable)?;
            }
            (Shown::Config, _) => {
                let dir = own_dirs::config(self.plan)?;
                self.own_mount(path, dir, Access::Writable)?;
            }
            (Shown::Devices, _) => {
                own_dirs::fill_with_devices(&self.blank_mount(path)?)?;
                self.mounts.push((path.join("pts"), Mount::Terminals));
            }
            (Shown::Control, _) => {
                let seed = self.blank_mount(path)?;
                self.services = Some(own_dirs::fill_control_dir(&seed, &mut self.mounts)?);
            }

            (Shown::StandIn(content), Region::Overlay(seed))
                if seed.is_over_filter && seed.shows_below(path) =>
            {
                seed.file(path, &content())?;
                self.stand_ins.push(path.into());
            }
            (Shown::ServiceTool, Region::Overlay(seed)) => {
                seed.link(path, &Path::new(CONTROL_DIR).join(THIS_BINARY))?;
                self.stand_ins.push(path.into());
            }
            (Shown::Link, Region::Overlay(seed)) if seed.shows_below(path) => {}
            (Shown::Link, Region::Overlay(seed) | Region::Blank(seed)) => {
                seed.link(path, &fs::read_link(path)?)?;
                self.open_way_to(path, seed)?;
            }
            // The region around it shows it as it should be, or hides it already.
            _ => {}
        }
        Ok(())
    }

    fn show_root(&mut self, shown: &Shown) -> Result<()> {
        let root = Path::new("/");
        match shown {
            Shown::Granted { writable } if !self.plan.is_copy() => self.bind(root, *writable),
            _ => self.overlay(root, matches!(shown, Shown::Mounted))?,
        }
        Ok(())
    }

    /// A grant whose writes are direct is the machine's own directory or file.
    fn bind_grant(&mut self, path: &Path, writable: bool, around: &Region) -> Result<()> {
        let Ok(found) = path.metadata() else { return Ok(()) };
        let enclosing = self.mounts.iter().rfind(|(place, _)| path.starts_with(place));
        match (around, enclosing) {
            // A second mount would stop renames between the two, and make nothing writable.
            (Region::Direct, Some((_, Mount::Machine(Access::Writable)))) => return Ok(()),
            (Region::Direct, _) => {}
            (Region::Overlay(seed) | Region::Blank(seed), _) => {
                if found.is_dir() {
                    seed.directory(path)?;
                } else if !seed.at(path).exists() {
                    seed.file(path, "")?;
                }
                self.open_way_to(path, seed)?;
            }
        }
        self.bind(path, writable);
        Ok(())
    }

    fn bind(&mut self, path: &Path, writable: bool) {
        let access = if writable { Access::Writable } else { Access::ReadOnly };
        self.mounts.push((path.into(), Mount::Machine(access)));
        self.regions.push((path.into(), Region::Direct));
    }

    /// A granted directory of a copy gets an overlay with no filter. A granted file is put into the
    /// seed, since a file that is mounted could not be renamed over.
    fn copy_grant(&mut self, path: &Path, around: &Region) -> Result<()> {
        let (Region::Overlay(seed) | Region::Blank(seed)) = around else { return Ok(()) };
        let is_shown = matches!(around, Region::Overlay(_)) && seed.shows_below(path);
        let is_open = is_shown && !seed.is_over_filter;
        let is_mounted = self.plan.mount_points.contains(path);
        let is_in_overlay = !path.starts_with("/dev");
        match path.symlink_metadata() {
            Ok(_) if is_open && !is_mounted => {}
            Ok(found) if found.is_dir() => self.overlay(path, false)?,
            _ if !is_in_overlay => bail!("only a directory that exists can be granted there"),
            Ok(found) if is_shown && !is_mounted && anyone_reads(&found) => {}
            Ok(found) => seed.copy(path, &found)?,
            Err(_) if is_shown => {}
            Err(_) => path
                .ancestors()
                .find(|dir| dir.is_dir())
                .map_or(Ok(()), |dir| seed.directory(dir))?,
        }
        Ok(self.open_way_to(path, seed)?)
    }

    fn overlay(&mut self, path: &Path, is_over_filter: bool) -> io::Result<()> {
        self.mount_point(path)?;
        let seed = Seed { is_over_filter, ..self.new_seed(path)? };
        self.mounts.push((path.into(), Mount::Overlay(seed.clone())));
        self.regions.push((path.into(), Region::Overlay(seed)));
        Ok(())
    }

    fn empty(&mut self, path: &Path, seed: &Seed) -> io::Result<()> {
        self.regions.push((path.into(), Region::Blank(seed.clone())));
        seed.empty_directory(path)
    }

    /// Mounts an empty directory that cannot be written, and gives the seed by which we fill it.
    fn blank_mount(&mut self, path: &Path) -> Result<Seed> {
        let seed = self.new_seed(path)?;
        fs::set_permissions(&seed.dir, Permissions::from_mode(0o755))?;
        self.own_mount(path, seed.dir.clone(), Access::ReadOnly)?;
        Ok(seed)
    }

    fn own_mount(&mut self, path: &Path, dir: PathBuf, access: Access) -> Result<()> {
        if let Some((_, Region::Direct)) = self.regions.last() {
            files::create_dir(path, 0o700)?;
        }
        self.mount_point(path)?;
        self.mounts.push((path.into(), Mount::Own(dir.clone(), access)));
        let seed = Seed { dir, covers: path.into(), ids: self.plan.ids(), is_over_filter: false };
        self.regions.push((path.into(), Region::Blank(seed)));
        Ok(())
    }

    fn mount_point(&self, path: &Path) -> io::Result<()> {
        match self.regions.last() {
            Some((_, Region::Overlay(seed) | Region::Blank(seed))) => {
                seed.directory(path)?;
                self.open_way_to(path, seed)
            }
            _ => Ok(()),
        }
    }

    /// An ordinary user must get to what is theirs, even below a directory that is root's alone.
    /// Such a directory shows nothing else, unless it is granted, and then it keeps its mode.
    fn open_way_to(&self, path: &Path, seed: &Seed) -> io::Result<()> {
        let is_granted = matches!(self.regions.iter().rfind(|(place, _)| place != path), Some((_, Region::Overlay(around))) if !around.is_over_filter);
        if self.plan.user.is_some() && !is_granted { seed.open_way_to(path) } else { Ok(()) }
    }

    fn new_seed(&self, path: &Path) -> io::Result<Seed> {
        let (dir, ids) = (self.new_name(), self.plan.ids());
        let seed = Seed { dir, covers: path.into(), ids, is_over_filter: false };
        fs::create_dir(&seed.dir)?;
        seed.make_like(path, &seed.dir)?;
        Ok(seed)
    }

    /// A name in the scaffold for what the next mount needs.
    fn new_name(&self) -> PathBuf {
        self.mounts.len().to_string().into()
    }
}

fn anyone_reads(found: &fs::Metadata) -> bool {
    found.mode() & 0o004 != 0
}
