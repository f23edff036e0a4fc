//! All on a disk that belongs to one server. A new server sets it aside, and `clean` removes it.
//!
//! Policy, hooks, workspaces and what deployments did to the machine belong to the image. So does
//! `listed-by.json`, without which a clean-up would remove the containers that `apply` put there.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::identity::{are_among, local_files, named_in, polled_by};
use crate::collect::{self, Cache};
use crate::deploy::PYTHON_MARKERS;
use crate::journal::{Journal, Lock};
use crate::model::{Digest, document};
use crate::paths::Paths;
use crate::settings::{self, Adoption, Arguments, Settings};
use crate::workspace::Tenant;
use crate::{files, render};

/// The directory of the state in which a new server keeps what was an earlier one's.
pub const ASIDE: &str = "earlier-servers";

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Extent {
    /// What says whom to poll as, and what that server was told to run.
    Connection,
    /// Also the record of what has run.
    Everything,
}

/// Files, and directories that are to be emptied. Those stay, since they may be locked or mounted.
fn places(paths: &Paths, caches: &[PathBuf], extent: Extent) -> Vec<PathBuf> {
    let mut places = Vec::from_iter(caches.iter().flat_map(|dir| Cache::files_in(dir)));
    places.extend(["newest-reply.json", "rendered", "queue"].map(|name| paths.state(name)));
    places.extend([paths.deployment_list(), paths.at("/var/cache/heat-cfntools/last_metadata")]);
    if extent == Extent::Everything {
        // These come before the journal, without which they could not be found again.
        places.extend(left_by_hooks(paths));
        places.extend([paths.deployed(), paths.old_deployed(), paths.at(PYTHON_MARKERS)]);
        let state = ["unfinished", "held", "reserve", "logs", "changes/kept"];
        places.extend(state.map(|name| paths.state(name)));
        places.push(paths.runtime("reserve"));
    }
    places
}

/// What there is to take away at one of the [`places`].
fn contents(place: &Path) -> Result<Vec<PathBuf>> {
    match place.symlink_metadata() {
        _ if place.is_dir() => files::list(place),
        Ok(_) => Ok(vec![place.into()]),
        Err(_) => Ok(Vec::new()),
    }
}

/// The settings in each document from Heat that is among these files.
fn offers(files: impl IntoIterator<Item = PathBuf>) -> Vec<Value> {
    let is_from_heat = |file: &PathBuf| {
        matches!(collect::Source::of(file), Some(collect::Source::Heat | collect::Source::Boot))
    };
    files.into_iter().filter(is_from_heat).flat_map(|file| document::read_settings(&file)).collect()
}

/// Leaves the settings for `servers` alone. Each file gets its whole path below `aside`. A crash may
/// interrupt this, and it is then repeated.
pub fn set_aside(
    paths: &Paths,
    settings: &Settings,
    extent: Extent,
    servers: &[Digest],
    aside: &Path,
) -> Result<()> {
    files::create_dir(&paths.state(ASIDE), 0o700)?;
    let target = |file: &Path| {
        let within = file.strip_prefix(paths.root()).or(file.strip_prefix("/"));
        aside.join(within.unwrap_or(file))
    };
    // An attempt that was interrupted may have moved the cache already.
    let cached = [target(&settings.cachedir), settings.cachedir.clone()];
    let offered = offers(cached.iter().flat_map(|dir| Cache::files_in(dir)));
    let caches = [settings.cachedir.clone(), settings.backup_cachedir.clone()];
    // These lie beneath all metadata, so one that is stale would bring its settings back.
    let mut stale = [render::metadata::fallbacks(paths), settings.heat_local.clone()].concat();
    stale.retain(|file| !are_among(&named_in(file), servers));
    for place in [places(paths, &caches, extent), stale].concat() {
        let contents = contents(&place)?;
        for file in &contents {
            let failure = || format!("failed to move {} into {}", file.display(), aside.display());
            move_tree(file, &target(file)).with_context(failure)?;
        }
        if let Some(file) = contents.last() {
            files::sync_parent(&target(file)).and_then(|()| files::sync_parent(file))?;
        }
    }
    // Last, since they may be all that says where the cache is.
    let reverted = Adoption::revert(paths, &offered)?;
    let polled = polled_by(settings);
    if reverted.text.is_some() && (polled.is_empty() || !are_among(&polled, servers)) {
        let file = paths.at(settings::FILE);
        files::create_dir(target(&file).parent().unwrap_or(aside), 0o700)?;
        files::write(&target(&file), files::read(&file, files::DOCUMENT_LIMIT)?, 0o600)?;
        reverted.write(paths)?;
    }
    // Its time of the last good poll is the earlier server's.
    let _ = settings.metrics_file.as_deref().map(files::remove);
    Ok(())
}

/// An error if something that is not ours to change has the settings of any server but `servers`.
pub fn check_operators_files(settings: &Settings, servers: &[Digest]) -> Result<()> {
    for file in local_files(settings) {
        ensure!(
            are_among(&named_in(&file), servers),
            "{} still says which server to poll as; remove its `os-collect-config`",
            file.display()
        );
    }
    let names = Vec::from_iter(collect::transports(settings).map(String::as_str));
    ensure!(
        are_among(&polled_by(settings), servers),
        "os-collect-config.conf.d, a --config-file or a variable still sets [{}]; remove those \
         settings",
        names.join("], [")
    );
    Ok(())
}

fn move_tree(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
        renamed => return renamed,
    }
    let kind = from.symlink_metadata()?.file_type();
    if kind.is_dir() {
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            move_tree(&from.join(&name), &to.join(&name))?;
        }
    } else if kind.is_file() {
        fs::copy(from, to).and_then(|_| File::open(to)?.sync_all())?;
    }
    files::remove_tree(from)
}

/// What `heatshield clean` is to do.
pub struct Cleaning {
    paths: Paths,
    /// Files to remove, and directories to empty.
    pub places: Vec<PathBuf>,
    /// Those that a link or a setting puts outside the root, and that therefore stay.
    pub outside: Vec<PathBuf>,
    /// The settings file, if it has anything from Heat.
    pub settings_file: Option<PathBuf>,
    reverted: Adoption,
    /// Whether tenants have workspaces, which stay.
    pub has_workspaces: bool,
    /// Why servers from this disk would still poll as this one. Cleaning would then only remove
    /// the record by which a copy knows itself.
    pub obstacle: Option<anyhow::Error>,
}

impl Cleaning {
    /// Changes nothing.
    pub fn plan(paths: &Paths, arguments: &Arguments) -> Result<Self> {
        let settings = Settings::load(paths, &arguments.as_stored())?;
        // An image's settings name places as the image itself sees them.
        let both = |place: &PathBuf| [place.clone(), paths.at(place)];
        let caches = [&settings.cachedir, &settings.backup_cachedir].map(both).concat();
        let boot_data = settings.heat_local.iter().flat_map(both);
        let mut all = places(paths, &caches, Extent::Everything);
        let named = boot_data.chain(settings.metrics_file.iter().flat_map(both));
        // A setting that names a directory by mistake must not have it emptied.
        all.extend(named.chain(render::metadata::fallbacks(paths)).filter(|file| !file.is_dir()));
        let state = [ASIDE, "agent.json", "pass.pid", "work", "changes/trash"];
        all.extend(state.map(|name| paths.state(name)));
        // Last, so that a disk that is only half clean still says whose it is.
        all.push(paths.state(super::RECORD));

        // What is in `var/run` does not outlast a boot.
        let mut lasting = all.iter().filter(|place| !place.starts_with(paths.at("/var/run")));
        if let Some(link) = lasting.find_map(|place| link_out(paths, place)) {
            bail!(leads_out(paths, link));
        }
        let (mut places, mut outside) = (Vec::new(), Vec::new());
        for place in all {
            let list = if is_inside(paths, &place) { &mut places } else { &mut outside };
            if !list.contains(&place) && !contents(&place)?.is_empty() {
                list.push(place);
            }
        }
        let reverted = Adoption::revert(paths, &offers(places.clone()))?;
        let file = paths.at(settings::FILE);
        ensure!(reverted.text.is_none() || is_inside(paths, &file), leads_out(paths, &file));
        let mut left = arguments.clone();
        left.unwritten = reverted.text.clone();
        let obstacle = check_operators_files(&Settings::load(paths, &left)?, &[]).err();
        Ok(Self {
            paths: paths.clone(),
            places,
            outside,
            settings_file: reverted.text.is_some().then_some(file),
            reverted,
            obstacle,
            has_workspaces: !Tenant::groups(paths).unwrap_or_default().is_empty(),
        })
    }

    /// An error while anything runs or is half done. The lock keeps passes out until it is dropped.
    pub fn lock(paths: &Paths) -> Result<Option<Lock>> {
        let is_held = |lock: &Path| is_inside(paths, lock) && files::is_locked(lock);
        if is_held(&paths.runtime_dir()) {
            bail!("the agent is running; stop it with `systemctl stop heatshield`");
        }
        let journal = Journal::new(paths);
        let locks = [paths.deployed(), paths.refresh_lock(), paths.state("queue")];
        ensure!(
            !locks.iter().any(|lock| is_held(lock))
                && !journal.unfinished().iter().any(|id| journal.is_claimed(id)),
            "a deployment is running; wait for it with `heatshield status --wait`, or cancel it"
        );
        for stage in ["changes/open", "changes/undoing"] {
            ensure!(
                files::list(&paths.state(stage))?.is_empty(),
                "a deployment's changes are half made; run `heatshield recover` first"
            );
        }
        let has_journal = paths.deployed().is_dir() && is_inside(paths, &paths.deployed());
        has_journal.then(|| journal.lock_as_it_is()).transpose()
    }

    /// `done` hears of each file or directory when it has been dealt with.
    pub fn carry_out(&self, mut done: impl FnMut(&Path)) -> Result<()> {
        self.reverted.write(&self.paths)?;
        self.settings_file.iter().for_each(|file| done(file));
        for place in &self.places {
            for file in contents(place)? {
                let failure = || format!("failed to remove {}", file.display());
                files::remove_tree(&file).with_context(failure)?;
            }
            // A snapshot may be taken at once, and has only what is on the disk.
            let changed = if place.is_dir() { place } else { place.parent().unwrap_or(place) };
            File::open(changed).and_then(|dir| dir.sync_all())?;
            done(place);
        }
        Ok(())
    }
}

/// The scripts, manifests and outputs that hooks have named after a deployment.
fn left_by_hooks(paths: &Paths) -> Vec<PathBuf> {
    let ids = Journal::new(paths).recorded();
    let is_named_after_one = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let rests = ids.iter().filter_map(|id| name.strip_prefix(id.as_str()));
        rests.into_iter().any(|rest| rest.is_empty() || rest.starts_with(['.', '_']))
    };
    let listed = |dir: PathBuf| files::list(&dir).unwrap_or_default();
    let is_a_groups = |dir: &PathBuf| {
        dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"heat-config-"))
    };
    let tops = ["/var/lib/heat-config", "/var/run/heat-config"].map(|top| paths.at(top));
    let dirs = tops.into_iter().flat_map(listed).filter(is_a_groups);
    dirs.flat_map(listed).filter(|file| file.is_file() && is_named_after_one(file)).collect()
}

/// In a mounted image `var/run` is a link to `/run`, which is this machine's own.
fn is_inside(paths: &Paths, place: &Path) -> bool {
    let dir = if place.is_dir() { place } else { place.parent().unwrap_or(place) };
    let real = dir.canonicalize().ok().zip(paths.root().canonicalize().ok());
    real.is_some_and(|(dir, root)| dir.starts_with(root))
}

/// A link on the way to `place` that means something else to the image than it does from outside.
fn link_out<'a>(paths: &Paths, place: &'a Path) -> Option<&'a Path> {
    let root = paths.root().canonicalize().ok().filter(|root| root.parent().is_some())?;
    let in_image = |path: &&Path| path.starts_with(paths.root()) && *path != paths.root();
    let stays = |link: &Path| link.canonicalize().is_ok_and(|real| real.starts_with(&root));
    place.ancestors().filter(in_image).find(|path| path.is_symlink() && !stays(path))
}

fn leads_out(paths: &Paths, place: &Path) -> String {
    let (place, root) = (place.display(), paths.root().display());
    format!("{place} leads out of {root}; run `heatshield clean` in a chroot")
}
