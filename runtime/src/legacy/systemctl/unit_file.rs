//! A unit's settings, read from its file and drop-ins as systemd.unit(5) describes.

use std::collections::BTreeMap;
use std::path::Path;

use crate::{files, text};

/// The first that has a file counts.
#[rustfmt::skip]
const SEARCH_PATH: [&str; 5] = [
    "/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system",
    "/lib/systemd/system", "/usr/lib/systemd/system",
];
const FILE_LIMIT: u64 = 64 << 10;
const DROP_IN_LIMIT: usize = 64;

/// Its name is `PREFIX.KIND` or `PREFIX@INSTANCE.KIND`.
pub struct Unit {
    pub name: String,
    /// Keys and values, in the order in which they apply.
    settings: Vec<(String, String)>,
}

impl Unit {
    /// `None` for one that is missing, masked, too large or unreadable.
    pub fn load(asked: &str) -> Option<Self> {
        let mut places = file_names(asked)
            .into_iter()
            .flat_map(|name| SEARCH_PATH.map(|dir| Path::new(dir).join(&name)));
        let file = places.find(|place| place.symlink_metadata().is_ok())?.canonicalize().ok()?;
        let mut settings = parse(&read(&file, FILE_LIMIT).filter(|text| !text.is_empty())?);
        // An alias is a link, and the unit has the name of the file to which that leads.
        let name = file.file_name()?.to_str()?.replace("@.", &format!("@{}.", parts(asked).1));

        let mut drop_ins = BTreeMap::new();
        for dir in SEARCH_PATH.map(Path::new) {
            let names = [file_names(&name), file_names(asked), shared_names(&name)].concat();
            let dirs = names.iter().map(|name| dir.join(format!("{name}.d")));
            for path in dirs.flat_map(|dir| files::list(&dir).unwrap_or_default()) {
                if path.extension().is_some_and(|extension| extension == "conf") {
                    drop_ins.entry(path.file_name()?.to_owned()).or_insert(path);
                }
            }
        }
        for path in drop_ins.values().take(DROP_IN_LIMIT) {
            settings.extend(parse(&read(path, FILE_LIMIT).unwrap_or_default()));
        }
        Some(Self { name, settings })
    }

    /// The values of a key since its last empty one, which resets it.
    pub fn values(&self, key: &str) -> impl Iterator<Item = String> {
        self.as_written(key).into_iter().filter_map(|value| self.expand(value))
    }

    fn as_written(&self, key: &str) -> Vec<&str> {
        let all = self.settings.iter().filter(|(one, _)| one == key);
        let all = Vec::from_iter(all.map(|(_, value)| value.as_str()));
        all.rsplit(|value| value.is_empty()).next().unwrap_or_default().into()
    }

    /// Even a value that cannot be expanded counts.
    pub fn is_set(&self, key: &str) -> bool {
        !self.as_written(key).is_empty()
    }

    pub fn value(&self, key: &str) -> Option<String> {
        self.expand(self.as_written(key).last()?)
    }

    pub fn is_on(&self, key: &str) -> bool {
        let value = self.value(key).unwrap_or_default().to_ascii_lowercase();
        ["1", "y", "yes", "t", "true", "on"].contains(&value.as_str())
    }

    pub fn mode(&self, key: &str) -> Option<u32> {
        u32::from_str_radix(&self.value(key)?, 8).ok().filter(|mode| *mode <= 0o7777)
    }

    /// The words of a list, each cut at its colons.
    pub fn words(&self, key: &str) -> impl Iterator<Item = Vec<String>> {
        self.values(key).flat_map(|value| words(&value))
    }

    /// `None` for a specifier that is not known here, since a wrong path is worse than none.
    fn expand(&self, value: &str) -> Option<String> {
        let (prefix, instance) = parts(&self.name);
        let (mut expanded, mut rest) = (String::new(), value);
        while let Some((before, after)) = rest.split_once('%') {
            let (letter, after) = after.split_at_checked(1)?;
            let meaning = match letter {
                "n" => &self.name,
                "N" => self.name.rsplit_once('.')?.0,
                "p" => prefix,
                "i" => instance,
                "I" if !instance.contains(['-', '\\']) => instance,
                "t" => "/run",
                "S" => "/var/lib",
                "C" => "/var/cache",
                "L" => "/var/log",
                "E" => "/etc",
                "%" => "%",
                _ => return None,
            };
            expanded.extend([before, meaning]);
            rest = after;
        }
        Some(expanded + rest)
    }
}

/// The prefix and the instance, which may be empty.
fn parts(name: &str) -> (&str, &str) {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    stem.split_once('@').unwrap_or((stem, ""))
}

/// A unit's own name, and then its template's.
fn file_names(name: &str) -> Vec<String> {
    let template = name.split_once('@').zip(name.rsplit_once('.'));
    let template = template.map(|((prefix, _), (_, kind))| format!("{prefix}@.{kind}"));
    [name.to_owned()].into_iter().chain(template).collect()
}

/// The names whose drop-ins apply to many units: for `a-b-c.service`, these are `a-b-.service`,
/// `a-.service` and `service`.
fn shared_names(name: &str) -> Vec<String> {
    let (prefix, kind) = (parts(name).0, name.rsplit('.').next().unwrap_or_default());
    let cut = prefix.rmatch_indices('-').map(|(dash, _)| format!("{}.{kind}", &prefix[..=dash]));
    cut.chain([kind.to_owned()]).collect()
}

/// Only a regular file is opened, since a FIFO would keep the call waiting.
pub fn read(file: &Path, limit: u64) -> Option<String> {
    let bytes = file.is_file().then(|| files::read(file, limit).ok())??;
    Some(text::decode(&bytes).text.into_owned())
}

fn parse(text: &str) -> Vec<(String, String)> {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let joined = Vec::from_iter(lines).join("\n").replace("\\\n", " ");
    let (mut section, mut settings) = ("", Vec::new());
    for line in joined.lines() {
        if line.starts_with('[') {
            section = line;
        } else if let Some((key, value)) = line.split_once('=')
            && section == section_of(key.trim())
        {
            settings.push((key.trim().into(), value.trim().into()));
        }
    }
    settings
}

/// For the keys that are asked for. systemd ignores a key in another section.
fn section_of(key: &str) -> &'static str {
    match key {
        "ConditionPathExists" => "[Unit]",
        "Persistent" => "[Timer]",
        _ => "[Service]",
    }
}

fn words(value: &str) -> Vec<Vec<String>> {
    let (mut words, mut fields, mut field) = (Vec::new(), Vec::new(), String::new());
    let (mut rest, mut quote) = (value.chars().chain([' ']), None);
    while let Some(character) = rest.next() {
        match character {
            '\\' => field.extend(rest.next()),
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => quote = Some(character),
            ':' => fields.push(std::mem::take(&mut field)),
            ' ' | '\t' if quote.is_none() => {
                fields.push(std::mem::take(&mut field));
                words.push(std::mem::take(&mut fields));
            }
            _ => field.push(character),
        }
    }
    words.retain(|fields: &Vec<String>| !fields[0].is_empty());
    words
}
