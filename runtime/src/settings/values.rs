//! Settings as text, gathered from files, variables and flags, and checked one by one.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use url::Url;

use super::arguments::{Arguments, Step};
use super::{ini, options};
use crate::files;
use crate::paths::Paths;

pub const FILE: &str = "/etc/os-collect-config.conf";
/// How far `$key` may lead to another `$key`.
const EXPANSION_DEPTH: u32 = 4;

/// The settings that `$key` may name even while they are not set.
const DIRECTORIES: [(&str, &str); 2] =
    [("cachedir", "/var/lib/os-collect-config"), ("backup_cachedir", "/var/run/os-collect-config")];

#[derive(Default)]
pub struct Values(HashMap<&'static str, Vec<Given>>);

struct Given {
    text: String,
    /// Where, for errors.
    place: String,
    is_flag: bool,
}

impl Values {
    pub fn gather(paths: &Paths, arguments: &Arguments) -> Result<Self> {
        let mut values = Self::default();
        for step in default_steps(paths, arguments).iter().chain(&arguments.steps) {
            match step {
                Step::File(file) => match stand_in(file, paths, arguments) {
                    Some(text) => values.take(file, text)?,
                    None => values.read(file)?,
                },
                Step::Dir(dir) => {
                    ensure!(
                        dir.is_dir(),
                        "the directory of settings {} does not exist",
                        dir.display()
                    );
                    files::list(dir)?
                        .iter()
                        .filter(|file| is_conf(file))
                        .try_for_each(|file| values.read(file))?;
                }
                Step::Set(name, text) => {
                    values.add(name, text.clone(), "the command line".into(), true)
                }
            }
        }
        for setting in options::ALL {
            let (section, key) = setting.section_and_key();
            let variable = format!("OS_{section}__{key}").to_uppercase();
            let flagged = values.given(setting.name).last().is_some_and(|given| given.is_flag);
            if let (Ok(text), false) = (env::var(&variable), flagged) {
                values.0.remove(setting.name);
                values.add(setting.name, text, variable, false);
            }
        }
        for (name, default) in DIRECTORIES {
            if values.text(name).is_none() {
                let text = paths.at(default).to_string_lossy().replace('$', "$$");
                values.add(name, text, "the defaults".into(), false);
            }
        }
        values.check().map(|()| values)
    }

    fn read(&mut self, file: &Path) -> Result<()> {
        self.take(file, &files::read_text(file)?)
    }

    fn take(&mut self, file: &Path, text: &str) -> Result<()> {
        for ini::Entry { name, value, line } in parse_file(file, text)? {
            let place = format!("{}, line {line}", file.display());
            warn_of_swallowed_keys(&value, &place);
            self.add(&name, value, place, false);
        }
        Ok(())
    }

    /// Unknown keys are ignored, as they always were.
    fn add(&mut self, name: &str, text: String, place: String, is_flag: bool) {
        if let Some(setting) = options::find(name) {
            let all = self.0.entry(setting.name).or_default();
            if !setting.kind.repeats() {
                all.clear();
            }
            let given = |text: &str| Given { text: text.into(), place: place.clone(), is_flag };
            all.extend(setting.kind.items(&text).into_iter().map(given));
        }
    }

    fn check(&self) -> Result<()> {
        for setting in options::ALL {
            for given in self.given(setting.name) {
                let checked = setting.kind.check(&self.expand(setting.name, &given.text, 0));
                checked.with_context(|| {
                    format!("bad `{}` in {}", setting.section_and_key().1, given.place)
                })?;
            }
        }
        Ok(())
    }

    fn given(&self, name: &str) -> &[Given] {
        debug_assert!(options::find(name).is_some(), "{name} is no setting");
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// `$$` and `\$` are a dollar, and `$key` or `${key}` another setting. Any other `$` is itself.
    fn expand(&self, name: &str, text: &str, depth: u32) -> String {
        let (mut out, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            // `adopt` writes a backslash and a dollar as `\$$`, so that backslash escapes nothing.
            if let Some(before) = before.strip_suffix('\\').filter(|_| !after.starts_with('$')) {
                out.extend([before, "$"]);
                rest = after;
                continue;
            }
            out += before;
            rest = match self.reference(name, after).filter(|_| depth < EXPANSION_DEPTH) {
                Some((other, given, tail)) => {
                    out += &self.expand(other, &given.text, depth + 1);
                    tail
                }
                None => {
                    out.push('$');
                    after.strip_prefix('$').unwrap_or(after)
                }
            };
        }
        out + rest
    }

    /// The setting that `text` starts by naming, in a value of `name`, and the text after that.
    fn reference<'a>(&self, name: &str, text: &'a str) -> Option<(&str, &Given, &'a str)> {
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let until = |end: Option<usize>| Some(text.split_at(end.unwrap_or(text.len())));
        let braced = text.strip_prefix('{').and_then(|inside| inside.split_once('}'));
        let with_section = until(text.find(|c| !is_word(c) && c != '.'));
        let bare = until(text.find(|c| !is_word(c)));
        [braced, with_section, bare].into_iter().flatten().find_map(|(key, tail)| {
            let sibling = name.split_once('.').map(|(section, _)| format!("{section}.{key}"));
            let (other, given) = [sibling.as_deref().unwrap_or(key), key]
                .into_iter()
                .filter(|other| *other != name)
                .find_map(|other| self.0.get_key_value(other))?;
            Some((*other, given.last()?, tail))
        })
    }

    /// Empty values are left out: that is how Heat unsets the transport that it leaves.
    pub fn list(&self, name: &str) -> Vec<String> {
        let expanded = self.given(name).iter().map(|given| self.expand(name, &given.text, 0));
        expanded.filter(|text| !text.is_empty()).collect()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.list(name).pop()
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.text(name).map(PathBuf::from)
    }

    pub fn url(&self, name: &str) -> Option<Url> {
        options::url(&self.text(name)?)
    }

    pub fn seconds(&self, name: &str) -> Option<Duration> {
        options::seconds(&self.text(name)?)
    }

    pub fn switch(&self, name: &str) -> bool {
        self.text(name).and_then(|text| options::switch(&text)).unwrap_or(false)
    }
}

/// As the pattern `*.conf` has it, which leaves out an editor's hidden lock files.
fn is_conf(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().as_encoded_bytes();
    name.ends_with(b".conf") && !name.starts_with(b".")
}

/// An indented setting is part of the value above it, which its author is unlikely to have meant.
fn warn_of_swallowed_keys(value: &str, place: &str) {
    for key in value.lines().skip(1).filter_map(ini::key_of) {
        if options::ALL.iter().any(|setting| setting.section_and_key().1 == key) {
            tracing::warn!(
                "`{key}` is indented, so it is part of the value in {place}; to set it, start it \
                 at the margin"
            );
        }
    }
}

pub fn parse_file(file: &Path, text: &str) -> Result<Vec<ini::Entry>> {
    ini::parse(text).with_context(|| format!("bad settings in {}", file.display()))
}

fn stand_in<'a>(file: &Path, paths: &Paths, arguments: &'a Arguments) -> Option<&'a str> {
    arguments.unwritten.as_deref().filter(|_| file == paths.at(FILE))
}

/// The files that are read unless flags name others.
fn default_steps(paths: &Paths, arguments: &Arguments) -> Vec<Step> {
    let first = |name: &str| {
        let places = env::home_dir().into_iter().chain([paths.at("/etc")]);
        places
            .map(|dir| dir.join(name))
            .find(|path| path.exists() || stand_in(path, paths, arguments).is_some())
    };
    if arguments.steps.iter().any(|step| !matches!(step, Step::Set(..))) {
        return Vec::new();
    }
    let file = first("os-collect-config.conf").map(Step::File);
    file.into_iter().chain(first("os-collect-config.conf.d").map(Step::Dir)).collect()
}
