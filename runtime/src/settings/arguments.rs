//! The command line of `os-collect-config`, where every setting is also a flag.

use std::ffi::OsString;
use std::path::{self, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command};
use serde::{Deserialize, Serialize};

use super::options::{ALL, Kind, Setting};

/// The flags in which oslo.config left the underscores.
const UNDERSCORED: [&str; 3] = ["cfn.ca_certificate", "keystone.cache_dir", "keystone.cache_ttl"];

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Arguments {
    /// In the order given, which decides what wins.
    pub(super) steps: Vec<Step>,
    pub(super) collectors: Vec<String>,
    /// Text that stands in for the settings file while that cannot be written. It holds secrets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unwritten: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) enum Step {
    File(PathBuf),
    Dir(PathBuf),
    Set(String, String),
}

impl Arguments {
    pub fn with_files(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let steps = files.into_iter().map(|file| Step::File(absolute(file))).collect();
        Self { steps, ..Self::default() }
    }

    /// The same, going by the settings file as it is on disk.
    pub fn as_stored(&self) -> Self {
        Self { unwritten: None, ..self.clone() }
    }

    pub fn parse(args: impl IntoIterator<Item = OsString>) -> Result<Self, clap::Error> {
        let matches = command().try_get_matches_from(args)?;
        let mut steps = given(&matches, "config-file", |file| Step::File(absolute(file.into())));
        steps.extend(given(&matches, "config-dir", |dir| Step::Dir(absolute(dir.into()))));
        for setting in flags() {
            let set = |value: String| Step::Set(setting.name.into(), value);
            steps.extend(given(&matches, setting.name, set));
            if setting.kind == Kind::Switch {
                steps.extend(given(&matches, &flag(setting, "no"), set));
            }
        }
        steps.sort_by_key(|(index, _)| *index);
        Ok(Self {
            steps: steps.into_iter().map(|(_, step)| step).collect(),
            collectors: matches.get_many("collector").into_iter().flatten().cloned().collect(),
            unwritten: None,
        })
    }
}

fn absolute(path: PathBuf) -> PathBuf {
    path::absolute(&path).unwrap_or(path)
}

fn given(matches: &ArgMatches, id: &str, step: impl Fn(String) -> Step) -> Vec<(usize, Step)> {
    let values = matches.get_many(id).into_iter().flatten().cloned().map(step);
    matches.indices_of(id).into_iter().flatten().zip(values).collect()
}

fn flags() -> impl Iterator<Item = &'static Setting> {
    ALL.iter().filter(|setting| setting.kind != Kind::Collectors)
}

fn flag(setting: &Setting, negation: &str) -> String {
    let (section, key) = setting.section_and_key();
    let key = if UNDERSCORED.contains(&setting.name) { key.into() } else { key.replace('_', "-") };
    match section {
        "DEFAULT" => format!("{negation}{key}"),
        _ => format!("{section}-{negation}{key}"),
    }
}

fn command() -> Command {
    let option =
        |id: &'static str, long: &'static str| Arg::new(id).long(long).action(ArgAction::Append);
    let mut command = Command::new("os-collect-config")
        .about("Collects Heat's metadata, and runs a command when it changes")
        .after_help("Example:\n  os-collect-config --print heat_local")
        .version(env!("CARGO_PKG_VERSION"))
        .infer_long_args(true)
        .arg(Arg::new("collector").action(ArgAction::Append).help("Sources to ask, in order"))
        .arg(
            option("config-file", "config-file")
                .value_name("FILE")
                .help("Read this file, not the default ones"),
        )
        .arg(
            option("config-dir", "config-dir")
                .value_name("DIR")
                .help("Read *.conf in this directory"),
        );
    for setting in flags() {
        let shorts = [("command", 'c'), ("polling_interval", 'i'), ("debug", 'd')];
        let short = shorts.iter().find(|(name, _)| *name == setting.name).map(|(_, short)| *short);
        let arg = option(setting.name, flag(setting, "").leak()).short(short).help(setting.help);
        command = match setting.kind {
            Kind::Switch => {
                let negation: &str = flag(setting, "no").leak();
                let negated = option(negation, negation).num_args(0).default_missing_value("false");
                command.arg(arg.num_args(0).default_missing_value("true")).arg(negated.hide(true))
            }
            _ => command.arg(arg.value_name("VALUE")),
        };
    }
    command
}
