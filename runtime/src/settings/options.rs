//! Every setting: its name, its type, and whether Heat's metadata may set it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use url::Url;

use super::COLLECTORS;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    List,
    Collectors,
    Switch,
    Seconds,
    Url,
    Interface,
}

/// Who may set it.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    Image,
    /// Also metadata, if policy says `trust_metadata`: it would be a way to root.
    TrustedMetadata,
    Metadata,
}

pub struct Setting {
    /// `section.key`, or a bare key of `[DEFAULT]`.
    pub name: &'static str,
    pub kind: Kind,
    pub trust: Trust,
    pub help: &'static str,
}

const fn setting(name: &'static str, kind: Kind, trust: Trust, help: &'static str) -> Setting {
    Setting { name, kind, trust, help }
}

const IGNORED: &str = "Accepted and ignored";

#[rustfmt::skip]
pub const ALL: &[Setting] = {
    use Kind::*;
    use Trust::*;
    &[
        setting("command", Text, TrustedMetadata, "Run this when the metadata changes"),
        setting("collectors", Collectors, Metadata, "Sources to ask, in order"),
        setting("cachedir", Text, TrustedMetadata, "Where metadata is kept"),
        setting("backup_cachedir", Text, Image, "Where a copy of the cache is kept"),
        setting("polling_interval", Seconds, Metadata, "Seconds between polls when idle"),
        setting("min_polling_interval", Seconds, Image, "The fewest seconds between polls"),
        setting("splay", Seconds, Metadata, "Wait up to this many seconds at start"),
        setting("cloud_init_timeout", Seconds, Image, "Wait up to this many seconds for cloud-init to finish"),
        setting("metrics_file", Text, Image, "Keep Prometheus metrics in this file"),
        setting("deployment_key", List, Image, "Keys of the metadata that list deployments"),
        setting("one_time", Switch, Image, "Do one round and exit"),
        setting("force", Switch, Image, "Do one round, and run the command even without a change"),
        setting("print", Switch, Image, "Print the metadata and exit"),
        setting("print_cachedir", Switch, Image, "Print the cache's directory and exit"),
        setting("ca_file", Text, Image, "A private CA to trust beside the system's"),
        setting("interface", Interface, Image, "Keystone endpoints to use: public, internal or admin"),
        setting("debug", Switch, Image, "Log more"),
        setting("log_file", Text, Image, "Log to this file"),
        setting("log_dir", Text, Image, "The log file's directory"),
        setting("log_config_append", Text, Image, IGNORED),
        setting("log_date_format", Text, Image, IGNORED),
        setting("use_syslog", Switch, Image, IGNORED),
        setting("syslog_log_facility", Text, Image, IGNORED),
        setting("use_journal", Switch, Image, IGNORED),
        setting("use_json", Switch, Image, IGNORED),

        setting("heat_local.path", List, Image, "JSON files of boot data"),
        setting("local.path", List, Image, "Directories of JSON files"),
        setting("ec2.metadata_url", Url, Image, "The EC2 metadata service"),
        setting("ec2.timeout", Seconds, Image, "Seconds for one request"),
        setting("request.metadata_url", Url, Metadata, "A URL of the metadata"),
        setting("request.timeout", Seconds, Image, "Seconds for one request"),

        setting("cfn.metadata_url", Url, Metadata, "Heat's CFN API"),
        setting("cfn.stack_name", Text, Metadata, "The server's stack"),
        setting("cfn.path", List, Metadata, "What to fetch, as Resource.Field"),
        setting("cfn.access_key_id", Text, Metadata, "The server's access key"),
        setting("cfn.secret_access_key", Text, Metadata, "Its secret"),
        setting("cfn.ca_certificate", Text, Metadata, "Like ca_file"),
        setting("cfn.timeout", Seconds, Image, "Seconds for one request"),
        setting("cfn.deployment_key", List, Image, "Like deployment_key"),
        setting("cfn.heat_metadata_hint", Text, Image, "A file that names the CFN API"),

        setting("heat.auth_url", Url, Metadata, "Keystone"),
        setting("heat.user_id", Text, Metadata, "The server's user"),
        setting("heat.password", Text, Metadata, "Its password"),
        setting("heat.project_id", Text, Metadata, "Its project"),
        setting("heat.stack_id", Text, Metadata, "The server's stack, as NAME/ID"),
        setting("heat.resource_name", Text, Metadata, "The server's name in the stack"),
        setting("heat.region_name", Text, Metadata, "Heat's region"),
        setting("heat.interface", Interface, Image, "Overrides interface"),

        setting("zaqar.auth_url", Url, Metadata, "Keystone"),
        setting("zaqar.user_id", Text, Metadata, "The server's user"),
        setting("zaqar.password", Text, Metadata, "Its password"),
        setting("zaqar.project_id", Text, Metadata, "Its project"),
        setting("zaqar.queue_id", Text, Metadata, "The server's queue"),
        setting("zaqar.region_name", Text, Metadata, "Zaqar's region"),
        setting("zaqar.interface", Interface, Image, "Overrides interface"),
        setting("zaqar.use_websockets", Switch, Metadata, "Accepted; HTTP is used all the same"),
        setting("zaqar.ssl_certificate_validation", Switch, Image, "Accepted; certificates are always checked"),
        setting("zaqar.ca_file", Text, Image, "Like ca_file"),

        setting("keystone.cache_dir", Text, Image, IGNORED),
        setting("keystone.cache_ttl", Text, Image, IGNORED),
    ]
};

pub fn find(name: &str) -> Option<&'static Setting> {
    ALL.iter().find(|setting| setting.name == name)
}

impl Setting {
    pub fn section_and_key(&self) -> (&'static str, &'static str) {
        self.name.split_once('.').unwrap_or(("DEFAULT", self.name))
    }
}

impl Kind {
    pub fn repeats(self) -> bool {
        matches!(self, Self::List | Self::Collectors)
    }

    /// A value may start on the line below its key. Only free text keeps that line break.
    fn trimmed(self, text: &str) -> &str {
        if self == Self::Text { text } else { text.trim_start_matches('\n') }
    }

    /// The values in one text. Collectors may be listed in it, with or without brackets and quotes.
    pub fn items(self, text: &str) -> Vec<&str> {
        // With a `=` it has swallowed an indented setting, which `check` explains.
        if self != Self::Collectors || text.is_empty() || text.contains('=') {
            return vec![self.trimmed(text)];
        }
        let is_separator = |c: char| c.is_whitespace() || "[],\"'".contains(c);
        text.split(is_separator).filter(|name| !name.is_empty()).collect()
    }

    /// Errors quote nothing that may be a secret.
    pub fn check(self, text: &str) -> Result<()> {
        match self {
            _ if text.is_empty() => {}
            Self::Text | Self::List => {}
            _ if text.contains('\n') => bail!(
                "it must be one line, and the indented line below it counts as part of it; \
                 start each `key = value` at the margin"
            ),
            Self::Collectors => ensure!(
                COLLECTORS.contains(&text),
                "there is no collector {text:?}; there are {}. Name each on a line of its own, \
                 such as `collectors = request`",
                COLLECTORS.join(", ")
            ),
            Self::Switch => _ = switch(text).context("it must be true or false")?,
            Self::Seconds => {
                _ = seconds(text).context("it must be a number of seconds, from 0 to a year")?
            }
            Self::Url => _ = url(text).context("it must be an http or https URL")?,
            Self::Interface => ensure!(
                ["public", "internal", "admin"].contains(&text),
                "it must be public, internal or admin"
            ),
        }
        Ok(())
    }
}

pub fn switch(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "1" | "on" | "yes" => Some(true),
        "false" | "0" | "off" | "no" => Some(false),
        _ => None,
    }
}

pub fn seconds(text: &str) -> Option<Duration> {
    let time = Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    time.filter(|time| time.as_secs() <= 366 * 86_400)
}

pub fn url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}
