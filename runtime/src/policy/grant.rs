use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Limits, Origin, PolicyPath, Rules, table_line, toml_line};
use crate::model::{Exec, Group, Manifest};
use crate::paths::{self, Paths};

/// All that one hook may do, beyond using its config dir. Both walls are built from it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Grant {
    pub group: Group,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub exec: Exec,
    pub http: Vec<Origin>,
    pub env: Vec<String>,
    pub user: Option<String>,
    pub signal_credentials: bool,
    pub reboot: bool,
    pub limits: Limits,
}

impl Grant {
    pub fn new(group: &Group, rules: &Rules, paths: &Paths) -> Self {
        let resolve = |list: &[PolicyPath]| list.iter().map(|path| path.resolve(paths)).collect();
        Self {
            group: group.clone(),
            read: resolve(&rules.read),
            write: resolve(&rules.write),
            exec: rules.exec,
            http: rules.http.clone(),
            env: rules.env.clone(),
            user: rules.user.clone(),
            signal_credentials: rules.signal_credentials.unwrap_or(rules.exec == Exec::Host),
            reboot: rules.reboot,
            limits: Limits::new(rules),
        }
    }

    /// What a manifest asks for, for a caller who holds that authority already.
    pub fn asked_by(group: &Group, manifest: &Manifest, paths: &Paths) -> Result<Self> {
        let http = manifest.http.iter().cloned().map(Origin::try_from).collect::<Result<_>>()?;
        let env = manifest.env.iter().filter(|name| !is_setting(name)).cloned().collect();
        let rules = Rules { exec: manifest.exec, http, env, ..Rules::default() };
        Self::new(group, &rules, paths).with_directories_of(manifest, paths)
    }

    pub fn with_directories_of(mut self, manifest: &Manifest, paths: &Paths) -> Result<Self> {
        let locations = locations(manifest, paths, |name| self.shows_variable(name));
        for (asked, list) in [(&manifest.read, &mut self.read), (&manifest.write, &mut self.write)]
        {
            for entry in asked {
                let directory = directory(entry, &locations)?;
                if !list.contains(&directory) {
                    list.push(directory);
                }
            }
        }
        Ok(self)
    }

    /// Whether the code is a template author's, which never runs behind a weaker wall.
    pub fn is_tenant(&self) -> bool {
        self.group.is_wasm() || self.exec == Exec::Confined
    }

    /// Whether the hook may see one of the agent's environment variables.
    pub fn shows_variable(&self, name: &str) -> bool {
        self.env.iter().any(|granted| granted == name) || !self.group.is_wasm() && is_setting(name)
    }

    /// The table that grants this, limits aside. Paths under a moved root are written to move too.
    pub fn to_toml(&self, paths: &Paths) -> String {
        let path = |path: &PathBuf| match path.strip_prefix(paths.root()) {
            Ok(rest) if !paths.is_system() => format!("{{root}}/{}", rest.display()),
            _ => path.display().to_string(),
        };
        let mut lines = vec![table_line(&self.group)];
        match self.exec {
            Exec::None => {}
            Exec::Confined => lines.push("exec = \"confined\"".into()),
            Exec::Host => lines.push("exec = \"host\"".into()),
        }
        let lists: [(&str, Vec<String>); 4] = [
            ("read", self.read.iter().map(path).collect()),
            ("write", self.write.iter().map(path).collect()),
            ("http", self.http.iter().map(Origin::to_string).collect()),
            ("env", self.env.clone()),
        ];
        let filled = lists.into_iter().filter(|(_, items)| !items.is_empty());
        lines.extend(filled.map(|(key, items)| toml_line(key, items)));
        lines.join("\n")
    }
}

/// The Python agent's settings are variables that start so. They hold no secrets.
fn is_setting(name: &str) -> bool {
    name.starts_with("HEAT_")
}

/// Each of the manifest's `[paths]`: the variable if it is set and `visible`, else the default.
pub fn locations(
    manifest: &Manifest,
    paths: &Paths,
    visible: impl Fn(&str) -> bool,
) -> BTreeMap<String, PathBuf> {
    let locate = |(name, default): (&String, &PathBuf)| match visible(name) {
        true => (name.clone(), paths.env_or(name, default)),
        false => (name.clone(), paths.at(default)),
    };
    manifest.paths.iter().map(locate).collect()
}

fn directory(entry: &str, locations: &BTreeMap<String, PathBuf>) -> Result<PathBuf> {
    let path = match entry.strip_prefix('$') {
        Some(relative) => {
            let (name, rest) = relative.split_once('/').unwrap_or((relative, ""));
            locations.get(name).map(|location| location.join(rest))
        }
        None => Some(Path::new(entry).to_owned()).filter(|path| path.is_absolute()),
    };
    path.map(|path| paths::normalized(&path)).with_context(|| {
        format!("the manifest asks for {entry:?}, which is neither absolute nor one of its [paths]")
    })
}
