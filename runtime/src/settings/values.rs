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
                    let is_conf =
                        |file: &&PathBuf| file.extension().is_some_and(|end| end == "conf");
                    files::list(dir)?
                        .iter()
                        .filter(is_conf)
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
        values.check().map(|()| values)
    }

    fn read(&mut self, file: &Path) -> Result<()> {
        self.take(file, &files::read_text(file)?)
    }

    fn take(&mut self, file: &Path, text: &str) -> Result<()> {
        for ini::Entry { name, value, line } in parse_file(file, text)? {
            self.add(&name, value, format!("{}, line {line}", file.display()), false);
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
            all.push(Given { text, place, is_flag });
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

    /// `$$` is a dollar, and `$key` or `${key}` another setting. Any other `$` is itself.
    fn expand(&self, name: &str, text: &str, depth: u32) -> String {
        let (mut out, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            out += before;
            let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let braced = after.strip_prefix('{').and_then(|inside| inside.split_once('}'));
            let (key, tail) = braced.unwrap_or_else(|| {
                after.split_at(after.find(|c| !is_word(c)).unwrap_or(after.len()))
            });
            let sibling = name.split_once('.').map(|(section, _)| format!("{section}.{key}"));
            let other =
                [sibling.as_deref().unwrap_or(key), key].into_iter().filter(|other| *other != name);
            let other = other.filter_map(|other| Some((other, self.0.get(other)?.last()?))).next();
            rest = match other.filter(|_| depth < EXPANSION_DEPTH) {
                Some((other, given)) => {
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
