//! Goes through a plan's places, fills the seeds, and lists the mounts that they need. Relative
//! paths here are in the scaffold.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::log_sink::LogSink;
use super::own_dirs::{self, THIS_BINARY};
use super::plan::{CONTROL_DIR, Plan, Shown};
use super::seed::Seed;
use super::stack::Mount;
use crate::capability::services::NO_SYSTEMD;
use crate::confine::mounts::{self, Access};
use crate::files;
use crate::policy::ViewKind;

/// How many paths a granted directory may hold if it has to be copied.
const TREE_LIMIT: usize = 10_000;

#[derive(Default)]
pub struct Prepared {
    /// Each comes before those inside it.
    pub mounts: Vec<(PathBuf, Mount)>,
    pub stand_ins: Vec<PathBuf>,
    pub left_out: Vec<PathBuf>,
    pub services: Option<UnixListener>,
    pub log: Option<LogSink>,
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
    done: Prepared,
}

pub fn prepare(plan: &Plan) -> Result<Prepared> {
    let mut builder = Builder { plan, regions: Vec::new(), done: Prepared::default() };
    for (path, shown) in &plan.places {
        builder.show(path, shown).with_context(|| format!("failed to show {}", path.display()))?;
    }
    Ok(builder.done)
}

impl Builder<'_> {
    fn show(&mut self, path: &Path, shown: &Shown) -> Result<()> {
        self.regions.retain(|(place, _)| path.starts_with(place));
        let Some((_, around)) = self.regions.last().cloned() else {
            return self.show_root(shown);
        };
        match (shown, &around) {
            (Shown::Granted { .. }, _) if self.plan.is_copy() => self.copy_grant(path, &around)?,
            (Shown::Granted { writable }, _) => self.bind_grant(path, *writable, &around)?,
            (Shown::Config, _) => {
                self.own_mount(path, own_dirs::config(self.plan)?, Access::Writable)?
            }
            (Shown::Devices, _) => {
                let seed = self.blank_mount(path)?;
                own_dirs::fill_with_devices(&seed)?;
                if self.plan.kind == ViewKind::RootCopy {
                    self.done.log = Some(LogSink::bind(&seed.dir.join("log"))?);
                }
                self.done.mounts.push((path.join("pts"), Mount::Terminals));
            }
            (Shown::Control, _) => {
                let seed = self.blank_mount(path)?;
                if self.plan.is_kept {
                    seed.file(Path::new(NO_SYSTEMD), "")?;
                }
                self.done.services =
                    Some(own_dirs::fill_control_dir(&seed, &mut self.done.mounts)?);
            }
            (_, Region::Overlay(seed)) => self.show_in_overlay(path, shown, seed)?,
            (_, Region::Blank(seed)) => self.show_in_blank(path, shown, seed)?,
            (_, Region::Direct) => self.show_in_direct(path, shown)?,
        }
        Ok(())
    }

    fn show_in_overlay(&mut self, path: &Path, shown: &Shown, seed: &Seed) -> Result<()> {
        let is_shown = || seed.shows_below(path);
        match shown {
            Shown::Mounted if is_shown() => self.show_mounted(path, seed)?,
            Shown::System if is_shown() => self.overlay(path, false)?,
            // Even a look at it may hang, so it is not seeded. A grant inside it is still shown.
            Shown::LeftOut => {
                self.done.left_out.push(path.into());
                self.regions.push((path.into(), Region::Blank(seed.clone())));
            }
            Shown::Hidden => {
                if is_shown() && path.parent().is_some_and(Path::is_dir) {
                    seed.mask(path)?;
                }
                self.regions.push((path.into(), Region::Blank(seed.clone())));
            }
            // In a copy it is part of the overlay, so that a grant inside it can be committed.
            Shown::Temporary if self.plan.is_copy() => {
                self.empty(path, seed)?;
                fs::set_permissions(seed.at(path), Permissions::from_mode(0o1777))?;
            }
            Shown::StandIn(content) if seed.is_over_filter && is_shown() => {
                seed.file(path, &content())?;
                self.done.stand_ins.push(path.into());
            }
            Shown::Added { mode, content } if is_shown() => {
                seed.file(path, &content())?;
                fs::set_permissions(seed.at(path), Permissions::from_mode(*mode))?;
            }
            Shown::ServiceTool => {
                seed.link(path, &Path::new(CONTROL_DIR).join(THIS_BINARY))?;
                self.done.stand_ins.push(path.into());
            }
            Shown::Closed if seed.is_over_filter && is_shown() => self.close(path, seed)?,
            Shown::EmptyUnlessGranted if !seed.is_over_filter => {}
            // Any other view seeds the link, since it may have to do with the seed alone.
            Shown::Link if is_shown() && self.plan.is_copy() => {}
            _ => self.show_in_blank(path, shown, seed)?,
        }
        Ok(())
    }

    /// Does the filter's work for a path in the layer above it.
    fn close(&mut self, path: &Path, seed: &Seed) -> io::Result<()> {
        let found = mounts::open_exactly(path).and_then(|file| fs::File::from(file).metadata());
        match found {
            Ok(found) if found.is_dir() && found.mode() & 0o001 == 0 => self.empty(path, seed),
            Ok(found) if found.is_file() && !anyone_reads(&found) => seed.unreadable_file(path),
            _ => Ok(()),
        }
    }

    fn show_mounted(&mut self, path: &Path, seed: &Seed) -> io::Result<()> {
        let may_be_read = |found| !seed.is_over_filter || anyone_reads(found);
        match &path.symlink_metadata() {
            Ok(found) if found.is_dir() => self.overlay(path, seed.is_over_filter)?,
            Ok(found) if found.is_file() && may_be_read(found) => seed.copy(path, found)?,
            _ => self.done.left_out.push(path.into()),
        }
        Ok(())
    }

    /// Nothing of the machine's shows here, so only what is the run's own needs making.
    fn show_in_blank(&mut self, path: &Path, shown: &Shown, seed: &Seed) -> Result<()> {
        match shown {
            Shown::Empty | Shown::EmptyUnlessGranted | Shown::Kernel => self.empty(path, seed)?,
            Shown::Temporary => {
                let dir = own_dirs::temporary(self.plan, &self.new_name())?;
                self.own_mount(path, dir, Access::Writable)?;
            }
            Shown::Link => {
                seed.link(path, &fs::read_link(path)?)?;
                self.open_way_to(path, seed)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// All of the machine's shows here, and there is no seed, so hiding takes a mount.
    fn show_in_direct(&mut self, path: &Path, shown: &Shown) -> Result<()> {
        match shown {
            Shown::Hidden | Shown::Kernel if path.is_dir() => _ = self.blank_mount(path)?,
            Shown::Hidden if path.exists() => {
                let empty = self.new_name();
                fs::write(&empty, "")?;
                fs::set_permissions(&empty, Permissions::from_mode(0o000))?;
                self.done.mounts.push((path.into(), Mount::Own(empty, Access::ReadOnly)));
            }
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
        let enclosing = self.done.mounts.iter().rfind(|(place, _)| path.starts_with(place));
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
        self.done.mounts.push((path.into(), Mount::Machine(access)));
        self.regions.push((path.into(), Region::Direct));
    }

    /// A granted directory of a copy gets an overlay with no filter. A granted file is put into the
    /// seed, since a file that is mounted could not be renamed over.
    fn copy_grant(&mut self, path: &Path, around: &Region) -> Result<()> {
        let (Region::Overlay(seed) | Region::Blank(seed)) = around else { return Ok(()) };
        let is_shown = matches!(around, Region::Overlay(_)) && seed.shows_below(path);
        let is_open = is_shown && !seed.is_over_filter;
        let is_mounted = self.plan.mounts.has_mount_at(path);
        let is_in_overlay = !path.starts_with("/dev");
        match path.symlink_metadata() {
            Ok(_) if is_open && !is_mounted => {}
            Ok(found) if found.is_dir() && self.must_be_copied(path) => {
                self.copy_tree(path, seed)?
            }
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

    /// Before Linux 6.3 a tmpfs cannot be idmapped, and services have their small directories in one.
    fn must_be_copied(&self, dir: &Path) -> bool {
        self.plan.kind == ViewKind::RootCopy
            && dir.parent().is_some_and(|parent| parent.starts_with("/run"))
            && !self.plan.mounts.has_mount_at(dir)
            && !super::can_be_mapped(dir)
    }

    fn copy_tree(&self, top: &Path, seed: &Seed) -> Result<()> {
        let (mut rest, mut count) = (vec![top.to_owned()], 0);
        while let Some(path) = rest.pop() {
            count += 1;
            ensure!(count <= TREE_LIMIT, "it holds over {TREE_LIMIT} paths; grant less of it");
            match path.symlink_metadata() {
                // What is hidden, mounted or granted inside it has its own turn.
                _ if path != top && self.plan.places.contains_key(&path) => {}
                Ok(found) if found.is_dir() => {
                    seed.directory(&path)?;
                    rest.extend(files::list(&path)?);
                }
                Ok(found) if found.is_file() || found.is_symlink() => seed.copy(&path, &found)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn overlay(&mut self, path: &Path, is_over_filter: bool) -> io::Result<()> {
        self.mount_point(path)?;
        let seed = Seed { is_over_filter, ..self.new_seed(path)? };
        self.done.mounts.push((path.into(), Mount::Overlay(seed.clone())));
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
        self.done.mounts.push((path.into(), Mount::Own(dir.clone(), access)));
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
    /// Such a directory shows nothing else, unless no filter lies below it, and then it keeps its mode.
    fn open_way_to(&self, path: &Path, seed: &Seed) -> io::Result<()> {
        let top = match self.regions.iter().rfind(|(place, _)| place != path) {
            Some((_, Region::Overlay(around))) if !around.is_over_filter => return Ok(()),
            // Above a blank place in a system tree, the modes are all that guards the machine's files.
            Some((place, _)) if !self.plan.is_copy() && !seed.is_over_filter => place,
            _ => &seed.covers,
        };
        if self.plan.user.is_some() { seed.open_way_to(path, top) } else { Ok(()) }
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
        self.done.mounts.len().to_string().into()
    }
}

fn anyone_reads(found: &fs::Metadata) -> bool {
    found.mode() & 0o004 != 0
}
