//! What a signature vouches for. This is a stored format: `tests/fixtures/signatures-1` holds
//! signatures that every later release must take.

use std::collections::{BTreeMap, HashSet};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::SignedConfig;
use super::inputs::{self, HEATS_INPUTS, TEMPLATE_MARKS};
use crate::model::{Deployment, Digest, json};
use crate::policy::TableName;
use crate::text::clipped;

const KIND: &str = "heatshield-deployment-";
const VERSION: &str = "1";
/// Minisign reads no comment longer than about 8 KiB.
const LINE_LIMIT: usize = 8000;
const NAMES_SHOWN: usize = 10;

/// A key that we do not know may be a restriction, so it is an error.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// As the template spells it, or a pattern, or `component` for a software component.
    group: String,
    config: SignedConfig,
    /// Every option but the signature, each with the digest of its value.
    options: BTreeMap<String, Digest>,
    /// The inputs that may come. One with a digest must come, with that value.
    inputs: BTreeMap<String, Option<Digest>>,
    pub server: Option<String>,
    /// RFC 3339, in UTC.
    expires: Option<String>,
}

impl Record {
    /// It allows no option and no input but Heat's, on any server and for ever.
    pub fn new(group: &str, config: SignedConfig) -> Self {
        let (options, inputs, server, expires) = Default::default();
        Self { group: group.into(), config, options, inputs, server, expires }
    }

    pub fn allow_input(&mut self, name: &str, pinned: Option<&str>) -> Result<()> {
        ensure!(
            pinned.is_some() || !inputs::chooses_code(name),
            "whoever sets {name} chooses the code that runs; pin it with --input {name}=VALUE"
        );
        let earlier = self.inputs.insert(name.into(), pinned.map(inputs::pin_from));
        ensure!(earlier.is_none(), "the input {name:?} is given twice");
        Ok(())
    }

    pub fn set_option(&mut self, name: &str, value: &Value) -> Result<()> {
        ensure!(name != Deployment::SIGNATURE, "the option {name:?} cannot itself be signed");
        let earlier = self.options.insert(name.into(), digest_of(value));
        ensure!(earlier.is_none(), "the option {name:?} is given twice");
        Ok(())
    }

    pub fn expire_at(&mut self, time: SystemTime) {
        self.expires = Some(humantime::format_rfc3339_seconds(time).to_string());
    }

    /// The same record always gives the same line, which is all ASCII.
    pub(super) fn to_line(&self) -> Result<String> {
        if let Some(name) = self.config.inputs_used().find(|name| !self.allows(name)) {
            bail!("the config has `get_input: {name}`; allow that input with --input");
        }
        let line = format!("{KIND}{VERSION} {}", canonical(&serde_json::to_value(self)?));
        ensure!(
            line.len() <= LINE_LIMIT,
            "the record would take {} bytes, and the limit is {LINE_LIMIT}; use fewer inputs and \
             options",
            line.len()
        );
        Ok(line)
    }

    /// Whether a line is a record of any version.
    pub(super) fn is_one(line: &str) -> bool {
        line.starts_with(KIND)
    }

    pub(super) fn from_line(line: &str) -> Result<Self> {
        let body = line.strip_prefix(&format!("{KIND}{VERSION} ")).context(
            "the signature is in a newer format; upgrade heatshield here, or sign with this release",
        )?;
        serde_json::from_str(body).context("the signed record is unusable; use `heatshield sign`")
    }

    pub(super) fn check_expiry(&self, now: SystemTime) -> Result<()> {
        let Some(expires) = &self.expires else { return Ok(()) };
        ensure!(
            now < humantime::parse_rfc3339(expires).context("the signed expiry is unusable")?,
            "the signature expired at {expires}, and this server's time is {}; sign it again",
            humantime::format_rfc3339_seconds(now)
        );
        Ok(())
    }

    pub(super) fn check_server(&self, this_server: Option<&str>) -> Result<()> {
        let Some(server) = &self.server else { return Ok(()) };
        ensure!(
            this_server.is_some_and(|id| id.eq_ignore_ascii_case(server)),
            "the signature is for the server {server:?}, and this is {:?}; sign it again with that \
             as --server, or with none",
            clipped(this_server.unwrap_or_default(), 100)
        );
        Ok(())
    }

    pub(super) fn check_content(&self, deployment: &Deployment) -> Result<()> {
        let (group, config) = deployment.as_sent()?;
        ensure!(
            self.is_for(group),
            "the signature is for the group {:?}; sign it again with --group {group}",
            self.group
        );
        self.check_inputs(deployment)?;
        self.check_options(deployment)?;
        let given = deployment.inputs();
        self.config.check(config, |name, found| match self.pin(name) {
            Some(pin) => inputs::pin_of(found) == pin,
            None => inputs::is_value_of(found, given.get(name)),
        })
    }

    fn is_for(&self, group: &str) -> bool {
        match self.group.parse() {
            Ok(TableName::Pattern(pattern)) => group.parse().is_ok_and(|it| pattern.matches(&it)),
            _ => group == self.group,
        }
    }

    fn pin(&self, input: &str) -> Option<Digest> {
        self.inputs.get(input).copied().flatten()
    }

    fn allows(&self, input: &str) -> bool {
        self.inputs.contains_key(input) || HEATS_INPUTS.contains(&input)
    }

    fn check_inputs(&self, deployment: &Deployment) -> Result<()> {
        // Of two with one name, one hook may take the first and another the last.
        let mut seen = HashSet::new();
        if let Some(names) = listed(deployment.input_names().filter(|name| !seen.insert(*name))) {
            bail!("the input {names} is given twice; remove it from the template");
        }
        if let Some(names) = listed(deployment.input_names().filter(|name| !self.allows(name))) {
            bail!(
                "the signature does not allow the input {names}; remove it from the template, or \
                 sign again with --input NAME"
            );
        }
        let given = deployment.inputs();
        let differs = |name: &&String| {
            self.pin(name).is_some_and(|pin| given.get(*name).map(inputs::pin_of) != Some(pin))
        };
        if let Some(names) = listed(self.inputs.keys().filter(differs).map(String::as_str)) {
            bail!(
                "the input {names} does not have the value that the signature pins; give it that \
                 value, or sign again. A boolean, a list or a map needs its `type` in the config's \
                 `inputs`"
            );
        }
        let unpinned = given.iter().filter(|(name, _)| self.pin(name).is_none());
        let templates = unpinned.filter(|(_, value)| inputs::holds_template(value));
        if let Some(names) = listed(templates.map(|(name, _)| name.as_str())) {
            bail!(
                "the input {names} is not pinned, and holds one of `{}`, which some tools \
                 evaluate; pin it with --input NAME=VALUE, or pass it encoded",
                TEMPLATE_MARKS.join("`, `")
            );
        }
        Ok(())
    }

    fn check_options(&self, deployment: &Deployment) -> Result<()> {
        let none = Map::new();
        let given = deployment.document["options"].as_object().unwrap_or(&none);
        let unsigned = given.keys().filter(|name| !self.options.contains_key(*name));
        let unsigned = unsigned.filter(|name| *name != Deployment::SIGNATURE);
        let changed = self.options.iter();
        let changed = changed.filter(|(name, it)| given.get(*name).map(digest_of) != Some(**it));
        match listed(unsigned.chain(changed.map(|(name, _)| name)).map(String::as_str)) {
            Some(names) => bail!(
                "the option {names} is not as it was signed; sign again with --option NAME=VALUE \
                 for each of the template's options"
            ),
            None => Ok(()),
        }
    }
}

pub(super) fn digest_of(value: &Value) -> Digest {
    Digest::of(canonical(value).as_bytes())
}

/// As Python's `json.dumps(value, sort_keys=True)`. Heat's transports differ in the order of keys,
/// and Heat spells each number anew.
fn canonical(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    json::spaced(&sorted)
}

/// The first few of a sender's names, or `None` if there are none.
fn listed<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    let shown = names.take(NAMES_SHOWN).map(|name| format!("{:?}", clipped(name, 100)));
    Some(Vec::from_iter(shown).join(", ")).filter(|all| !all.is_empty())
}
