use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::{secret_key, table};
use crate::catalog::signature;
use crate::model::{Deployment, Group};
use crate::policy::TableName;
use crate::signing::{self, Record, SignedConfig};
use crate::template::fragment;
use crate::{files, log, say};

/// The seconds from 1970 to the year 10000, which RFC 3339 cannot spell.
const END_OF_TIME: Duration = Duration::from_secs(253_402_300_800);

/// Sign a deployment's config for a table with `signed_by`, writing FILE.minisig
///
/// The template passes that file's text in the config's `options.signature`. `minisign -G` makes a
/// key. Its password is asked for, or read from stdin.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  heatshield sign setup.sh --key lab.key --group script --input port"
)]
pub struct Args {
    /// The config: a script or other text, or as YAML or JSON a structured config or a software
    /// component's `configs`
    file: PathBuf,

    #[command(flatten)]
    key: secret_key::Args,

    /// The config's group, or a pattern of groups; `component` for a software component
    #[arg(long)]
    group: String,

    /// Allow this input, with any value or only with this one; may be repeated
    #[arg(long, value_name = "NAME[=VALUE]")]
    input: Vec<String>,

    /// One of the config's other options, with its value as in the template; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    option: Vec<String>,

    /// Sign it only for the server with this id
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    server: Option<String>,

    /// End the signature at a time, such as 2031-06-30 or 2031-06-30T12:00:00Z, or after one, such as 90d
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    expires: Option<SystemTime>,

    /// Sign a YAML or JSON file in only this form [default: both, but text for the group salt]
    #[arg(long = "as", value_name = "FORM")]
    form: Option<Form>,

    /// Write the signature here [default: FILE.minisig]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Form {
    /// As get_file passes it
    Text,
    /// As the config of a StructuredConfig, whose keys may come in any order
    Structured,
}

pub fn run(args: Args) -> Result<()> {
    if args.group.contains(['*', '?']) {
        args.group.parse::<TableName>()?;
    } else {
        Group::from_metadata(&args.group)?;
    }
    let (mut record, form) = record_of(&args.file, &args.group, args.form)?;
    for input in &args.input {
        let (name, pinned) = input.split_once('=').map_or((&**input, None), |(a, b)| (a, Some(b)));
        ensure!(!name.is_empty(), "--input takes NAME or NAME=VALUE");
        record.allow_input(name, pinned)?;
    }
    for option in &args.option {
        let (name, text) = option.split_once('=').context("--option takes NAME=VALUE")?;
        let value =
            if text.is_empty() { Ok("".into()) } else { fragment::value(text, ".".as_ref()) };
        record.set_option(name, &value.with_context(|| format!("bad --option {name}"))?)?;
    }
    record.server.clone_from(&args.server);
    args.expires.into_iter().for_each(|time| record.expire_at(time));

    args.output.as_deref().map(check_output).transpose()?;
    let signed = signing::sign(&record, &args.key.open()?)?;
    let output = args.output.unwrap_or_else(|| args.file.with_added_extension("minisig"));
    files::write(&output, &signed, 0o644)?;
    say!("Wrote {}", output.display());
    table::field("signer", &signature::claimed_signer(&signed)?);
    table::field("signed as", &form);
    let unpinned = args.input.iter().filter(|input| !input.contains('='));
    unpinned.for_each(|name| table::field("any value of", name));
    if let Some(time) = args.expires {
        table::field("expires", &humantime::format_rfc3339_seconds(time).to_string());
        if time <= SystemTime::now() {
            log::report(
                "heatshield",
                &anyhow!("note: that time has passed, so no server takes it"),
            );
        }
    }
    Ok(())
}

/// A slip in `--output` must not destroy the script or the key.
fn check_output(file: &Path) -> Result<()> {
    ensure!(file != Path::new("-"), "--output takes a file's name");
    let is_signature = || files::read_text(file).is_ok_and(|text| signature::parse(&text).is_ok());
    ensure!(
        !file.exists() || file.is_file() && is_signature(),
        "{} is there and is no signature; give --output another name, or remove that file",
        file.display()
    );
    Ok(())
}

/// A record of the config alone, and in words the forms in which that may come.
fn record_of(file: &Path, group: &str, form: Option<Form>) -> Result<(Record, String)> {
    let (text, shown) = (fragment::file_text(file)?, file.display());
    let looks_like_data = text.trim_start().starts_with('{')
        || file.extension().is_some_and(|it| it == "json" || it == "yaml" || it == "yml");
    let is_component = group == Deployment::COMPONENT;
    let as_text = SignedConfig::default().with_text(&text);
    if !is_component && form.map_or(!looks_like_data, |form| form == Form::Text) {
        return Ok((Record::new(group, as_text), "text".into()));
    }
    let data = fragment::value(&text, &file.with_file_name(""));
    if is_component || data.as_ref().is_ok_and(|data| is_component_for(data, group)) {
        let config = data.and_then(|data| fragment::component(&data));
        let config = config.with_context(|| format!("{shown} is not a software component"))?;
        let record = Record::new(Deployment::COMPONENT, SignedConfig::default().with_data(&config));
        return Ok((record, "a software component".into()));
    }
    let map = data.and_then(|data| Some(data).filter(Value::is_object).context("it is not a map"));
    let (config, form) = match map {
        _ if form == Some(Form::Structured) => {
            let map = map.with_context(|| format!("{shown} is not a structured config"))?;
            (SignedConfig::default().with_data(&map), "a structured config".into())
        }
        // Salt applies states in the order of their keys, which only text keeps.
        Ok(_) if group == "salt" => (as_text, "text".into()),
        // Nothing says whether a template passes a YAML file as text or as a structured config.
        Ok(map) => (as_text.with_data(&map), "text, or a structured config".into()),
        Err(error) => (as_text, format!("text only; as a structured config, {error:#}")),
    };
    Ok((Record::new(group, config), form))
}

/// A component's deployments run under the table of their tool, so people name that as its group.
fn is_component_for(data: &Value, tool: &str) -> bool {
    let configs = data["configs"].as_array().filter(|all| !all.is_empty());
    configs.is_some_and(|all| all.iter().all(|one| one["tool"] == tool))
}

/// A date means the start of that day, and a time with no zone is in UTC.
fn parse_time(text: &str) -> Result<SystemTime> {
    let after = || SystemTime::now().checked_add(humantime::parse_duration(text).ok()?);
    let in_utc = |text: &str| humantime::parse_rfc3339_weak(text).ok();
    let in_zone = || {
        let (local, zone) = text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
        let (hours, minutes) = zone.strip_prefix(['+', '-'])?.split_once(':')?;
        let [hours, minutes] = [hours, minutes].map(|it| it.parse::<u64>().ok());
        let offset = Duration::from_mins(hours? * 60 + minutes?);
        let local = in_utc(local)?;
        Some(if zone.starts_with('+') { local - offset } else { local + offset })
    };
    let time = in_zone().or_else(|| in_utc(text)).or_else(|| in_utc(&format!("{text}T00:00:00")));
    let in_range = |time: &SystemTime| {
        time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|since| since < END_OF_TIME)
    };
    time.or_else(after).filter(in_range).context(
        "give a date or a time, such as 2031-06-30 or 2031-06-30T12:00:00Z, or one such as 90d",
    )
}
