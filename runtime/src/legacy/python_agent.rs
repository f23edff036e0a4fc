//! Finds the files of a Python agent, whether a package, pip or an image element put them there.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::catalog::is_this_binary;
use crate::files;
use crate::paths::{Paths, SERVICE_PATH};

pub const UNIT: &str = "os-collect-config.service";
pub const OUR_UNIT: &str = "heatshield.service";

/// In the order in which systemd prefers them.
const UNIT_DIRS: [&str; 4] = [
    "/etc/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
/// The image elements make their virtual environments in /opt/stack/venvs/NAME.
const OPT_DEPTH: usize = 3;
/// The most directories of one depth below /opt that are looked into.
const OPT_WIDTH: usize = 2000;

/// The directories in which a Python agent's programs may be.
pub struct Search {
    on_path: Vec<PathBuf>,
    elsewhere: Vec<PathBuf>,
}

impl Search {
    pub fn new(paths: &Paths) -> Self {
        let mut elsewhere = Vec::new();
        let mut level = vec![paths.at("/opt")];
        for _ in 0..OPT_DEPTH {
            let inside = level.iter().flat_map(|dir| files::list(dir).unwrap_or_default());
            level = inside.filter(|path| path.is_dir()).take(OPT_WIDTH).collect();
            elsewhere.extend(level.iter().map(|dir| dir.join("bin")));
        }
        elsewhere.push(paths.at("/opt/bin"));
        // The unit knows of an environment that is anywhere else.
        elsewhere.extend(unit_settings(paths).iter().flat_map(|line| dirs_named_by(line, paths)));
        Self { on_path: command_dirs(paths), elsewhere }
    }

    /// The directories of virtual environments, each once.
    pub fn elsewhere(&self) -> impl Iterator<Item = &PathBuf> {
        let mut seen: HashSet<_> = self.on_path.iter().flat_map(|dir| dir.canonicalize()).collect();
        let all = self.elsewhere.iter();
        all.filter(move |dir| dir.canonicalize().is_ok_and(|real| seen.insert(real)))
    }

    /// The other programs of this name that a service finds without being told where.
    pub fn on_path(&self, name: &str) -> Vec<PathBuf> {
        programs(&self.on_path, name)
    }

    /// Those, and then the ones in virtual environments.
    pub fn anywhere(&self, name: &str) -> Vec<PathBuf> {
        [self.on_path(name), programs(&self.elsewhere, name)].concat()
    }
}

/// Those of its `PATH`, and those of the programs that it starts, before and after their links.
fn dirs_named_by(line: &Setting, paths: &Paths) -> Vec<PathBuf> {
    let words = line.value.split([' ', '\t', ':', '=', '"', '\'']);
    // These marks before a command tell systemd how to run it.
    let words = words.map(|word| word.trim_start_matches(['-', '@', '+', '!']));
    let named = words.filter(|word| word.starts_with('/')).map(|word| paths.at(word));
    match line.key.as_str() {
        "Environment" => named.collect(),
        "ExecStart" => {
            let programs = named.flat_map(|path| path.canonicalize().into_iter().chain([path]));
            programs.filter_map(|program| program.parent().map(PathBuf::from)).collect()
        }
        _ => Vec::new(),
    }
}

fn programs(dirs: &[PathBuf], name: &str) -> Vec<PathBuf> {
    let all = dirs.iter().map(|dir| dir.join(name));
    all.filter(|path| path.is_file() && !is_this_binary(path)).collect()
}

pub fn command_dirs(paths: &Paths) -> Vec<PathBuf> {
    distinct(paths, SERVICE_PATH.split(':'))
}

pub fn unit_dirs(paths: &Paths) -> Vec<PathBuf> {
    distinct(paths, UNIT_DIRS)
}

/// Those that exist. On most systems some are links to the others.
fn distinct(paths: &Paths, dirs: impl IntoIterator<Item = &'static str>) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    let all = dirs.into_iter().map(|dir| paths.at(dir));
    all.filter(|dir| dir.canonicalize().is_ok_and(|real| seen.insert(real))).collect()
}

/// The files that define its service. A link to ours, or one that masks it, is none.
pub fn units(paths: &Paths) -> Vec<PathBuf> {
    let is_ours = |path: &Path| path.canonicalize().is_ok_and(|real| real.ends_with(OUR_UNIT));
    let all = unit_dirs(paths).into_iter().map(|dir| dir.join(UNIT));
    all.filter(|path| path.is_file() && !is_ours(path)).collect()
}

/// Whether its service starts at boot.
pub fn is_enabled(paths: &Paths) -> bool {
    is_wanted(paths, UNIT) && !units(paths).is_empty()
}

/// Whether a unit has the link that `systemctl enable` makes, wherever that leads.
pub fn is_wanted(paths: &Paths, unit: &str) -> bool {
    paths.at("/etc/systemd/system/multi-user.target.wants").join(unit).is_symlink()
}

/// One assignment in its unit.
pub struct Setting {
    pub file: PathBuf,
    pub is_drop_in: bool,
    pub key: String,
    pub value: String,
}

/// Those of the unit that systemd would load, and then those of its drop-ins.
pub fn unit_settings(paths: &Paths) -> Vec<Setting> {
    let dirs = unit_dirs(paths).into_iter().map(|dir| dir.join(format!("{UNIT}.d")));
    let drop_ins = dirs.flat_map(|dir| files::list(&dir).unwrap_or_default());
    let drop_ins = drop_ins.filter(|file| file.extension().is_some_and(|end| end == "conf"));
    let unit = units(paths).into_iter().take(1).map(|file| (file, false));
    let mut settings = Vec::new();
    for (file, is_drop_in) in unit.chain(drop_ins.map(|file| (file, true))) {
        let text = files::read_text(&file).unwrap_or_default();
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            let (key, value) = (key.trim().into(), value.trim().into());
            settings.push(Setting { file: file.clone(), is_drop_in, key, value });
        }
    }
    settings
}
