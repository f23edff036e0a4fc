//! `os-collect-config.conf`, its flags and its variables, as one validated value.

mod adopt;
mod arguments;
pub mod ini;
mod options;
mod refresh_command;
mod values;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use url::Url;

pub use adopt::{Adoption, adopt};
pub use arguments::Arguments;
pub use refresh_command::RefreshCommand;
pub use values::FILE;
use values::Values;

use crate::files;
use crate::model::document;
use crate::paths::Paths;

pub const COLLECTORS: [&str; 7] = ["heat_local", "ec2", "cfn", "heat", "request", "local", "zaqar"];
/// The command that images give the Python agent.
pub const REFRESH: &str = "os-refresh-config";

/// What each transport needs. These say which server the agent polls as.
const CONNECTION_KEYS: [(&str, &[&str]); 4] = [
    ("cfn", &["metadata_url", "stack_name", "path", "access_key_id", "secret_access_key"]),
    ("heat", &["auth_url", "user_id", "password", "project_id", "stack_id", "resource_name"]),
    ("request", &["metadata_url"]),
    ("zaqar", &["auth_url", "user_id", "password", "project_id", "queue_id"]),
];

const CLOUD_INIT_TIMEOUT: Duration = Duration::from_secs(600);
const EC2_URL: &str = "http://169.254.169.254/latest/meta-data";
/// Whatever the settings say, since metadata can set them.
const SHORTEST_POLL: Duration = Duration::from_millis(50);

#[derive(Clone, PartialEq)]
pub struct Settings {
    pub command: Option<String>,
    pub collectors: Vec<String>,
    pub cachedir: PathBuf,
    pub backup_cachedir: PathBuf,
    pub polling_interval: Duration,
    /// `None` unless set, since only then does it slow the polls that follow a signal.
    pub min_polling_interval: Option<Duration>,
    pub splay: Duration,
    pub cloud_init_timeout: Duration,
    pub metrics_file: Option<PathBuf>,
    pub deployment_keys: Vec<String>,
    pub one_time: bool,
    pub force: bool,
    pub print: bool,
    pub print_cachedir: bool,
    pub debug: bool,
    pub log_file: Option<PathBuf>,
    pub ca_files: Vec<PathBuf>,
    pub interface: String,

    pub heat_local: Vec<PathBuf>,
    pub local: Vec<PathBuf>,
    /// Each of these is `None` while it lacks a setting.
    pub ec2: Option<Endpoint>,
    pub request: Option<Endpoint>,
    pub cfn: Option<Cfn>,
    pub heat: Option<Heat>,
    pub zaqar: Option<Zaqar>,
    /// The transports that have only some of what they need, each with the keys that it lacks.
    pub incomplete: Vec<(&'static str, Vec<&'static str>)>,
}

#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub url: Url,
    pub timeout: Duration,
}

#[derive(Clone, PartialEq)]
pub struct Cfn {
    pub endpoint: Endpoint,
    pub stack_name: String,
    /// Each is `Resource.Field`, and perhaps keys below that.
    pub paths: Vec<String>,
    pub access_key_id: String,
    pub secret_access_key: String,
    pub deployment_keys: Vec<String>,
}

/// A Keystone login.
#[derive(Clone, PartialEq)]
pub struct Credentials {
    pub auth_url: Url,
    pub user_id: String,
    pub password: String,
    pub project_id: String,
    pub region: Option<String>,
    /// `public`, `internal` or `admin`.
    pub interface: String,
}

#[derive(Clone, PartialEq)]
pub struct Heat {
    pub credentials: Credentials,
    pub stack_id: String,
    pub resource_name: String,
}

#[derive(Clone, PartialEq)]
pub struct Zaqar {
    pub credentials: Credentials,
    pub queue_id: String,
}

impl Settings {
    pub fn load(paths: &Paths, arguments: &Arguments) -> Result<Self> {
        let values = Values::gather(paths, arguments)?;
        let list = |name: &str, default: &[&str]| match values.list(name) {
            listed if listed.is_empty() => default.iter().map(|item| item.to_string()).collect(),
            listed => listed,
        };
        let path_list = |name: &str, default: PathBuf| -> Vec<PathBuf> {
            list(name, &[&default.to_string_lossy()]).into_iter().map(PathBuf::from).collect()
        };
        let heat_local = path_list("heat_local.path", boot_data(paths));
        let collectors = [arguments.collectors.clone(), values.list("collectors")]
            .into_iter()
            .find(|named| !named.is_empty())
            .unwrap_or_else(|| default_collectors(&heat_local));
        collectors.iter().try_for_each(|name| options::Kind::Collectors.check(name))?;
        let interface = values.text("interface").unwrap_or("public".into());
        let log_dir = values.path("log_dir");
        let log_file =
            values.path("log_file").or(log_dir.as_ref().map(|_| "os-collect-config.log".into()));
        // Only the machine itself is a cloud instance. A test or an image build must not ask.
        let ec2_url = EC2_URL.parse().ok().filter(|_| paths.is_system());

        Ok(Self {
            command: values.text("command"),
            collectors,
            cachedir: values.path("cachedir").unwrap_or_default(),
            backup_cachedir: values.path("backup_cachedir").unwrap_or_default(),
            polling_interval: values
                .seconds("polling_interval")
                .unwrap_or(Duration::from_secs(30))
                .max(SHORTEST_POLL),
            min_polling_interval: values
                .seconds("min_polling_interval")
                .map(|set| set.max(SHORTEST_POLL)),
            splay: values.seconds("splay").unwrap_or_default(),
            cloud_init_timeout: values.seconds("cloud_init_timeout").unwrap_or(CLOUD_INIT_TIMEOUT),
            metrics_file: values.path("metrics_file"),
            deployment_keys: list("deployment_key", &["deployments"]),
            one_time: values.switch("one_time"),
            force: values.switch("force"),
            print: values.switch("print"),
            print_cachedir: values.switch("print_cachedir"),
            debug: values.switch("debug"),
            log_file: log_file.map(|file| log_dir.unwrap_or_default().join(file)),
            ca_files: ["ca_file", "cfn.ca_certificate", "zaqar.ca_file"]
                .iter()
                .filter_map(|name| values.path(name))
                .collect(),
            heat_local,
            local: path_list("local.path", paths.at("/var/lib/os-collect-config/local-data")),
            ec2: endpoint(&values, "ec2", ec2_url),
            request: endpoint(&values, "request", None),
            cfn: cfn(&values, hinted_url(&values, paths)?),
            heat: heat(&values, &interface),
            zaqar: zaqar(&values, &interface),
            incomplete: incomplete(&values),
            interface,
        })
    }

    /// `None` if `command` is another program.
    pub fn refresh_command(&self) -> Option<RefreshCommand> {
        RefreshCommand::parse(self.command.as_deref().unwrap_or(REFRESH))
    }
}

fn incomplete(values: &Values) -> Vec<(&'static str, Vec<&'static str>)> {
    let lacking = |(section, keys): (&'static str, &[&'static str])| {
        let is_unset = |key: &&str| values.text(&format!("{section}.{key}")).is_none();
        let unset = Vec::from_iter(keys.iter().copied().filter(is_unset));
        (!unset.is_empty() && unset.len() < keys.len()).then_some((section, unset))
    };
    CONNECTION_KEYS.into_iter().filter_map(lacking).collect()
}

/// cloud-init writes Heat's data to both places; some images have only the second.
fn boot_data(paths: &Paths) -> PathBuf {
    let usual = paths.at("/var/lib/heat-cfntools/cfn-init-data");
    let other = paths.at("/var/lib/cloud/data/cfn-init-data");
    if !usual.exists() && other.exists() { other } else { usual }
}

/// All of them. But a server that Heat says has no EC2 metadata must not wait for it at first boot.
fn default_collectors(boot_data: &[PathBuf]) -> Vec<String> {
    let rules_out_ec2 = |file: &PathBuf| {
        let data = document::read_settings(file).unwrap_or_default();
        data["os-collect-config"]["collectors"]
            .as_array()
            .is_some_and(|named| !named.contains(&"ec2".into()))
    };
    let unwanted = boot_data.iter().any(rules_out_ec2).then_some("ec2");
    COLLECTORS.into_iter().filter(|name| Some(*name) != unwanted).map(String::from).collect()
}

fn endpoint(values: &Values, section: &str, default: Option<Url>) -> Option<Endpoint> {
    let url = values.url(&format!("{section}.metadata_url")).or(default)?;
    let timeout = values.seconds(&format!("{section}.timeout")).filter(|set| !set.is_zero());
    Some(Endpoint { url, timeout: timeout.unwrap_or(Duration::from_secs(10)) })
}

fn hinted_url(values: &Values, paths: &Paths) -> Result<Option<Url>> {
    let file = values.path("cfn.heat_metadata_hint");
    let file = file.unwrap_or_else(|| paths.at("/var/lib/heat-cfntools/cfn-metadata-server"));
    if values.url("cfn.metadata_url").is_some()
        || values.text("cfn.stack_name").is_none()
        || !file.exists()
    {
        return Ok(None);
    }
    let server = files::read_text(&file)?;
    ensure!(!server.trim().is_empty(), "{} is empty; set [cfn] metadata_url", file.display());
    let url = format!("{}/v1/", server.trim().trim_end_matches('/')).parse();
    url.map(Some).with_context(|| format!("{} does not hold a URL", file.display()))
}

fn cfn(values: &Values, hinted: Option<Url>) -> Option<Cfn> {
    Some(Cfn {
        endpoint: endpoint(values, "cfn", hinted)?,
        stack_name: values.text("cfn.stack_name")?,
        paths: Some(values.list("cfn.path")).filter(|paths| !paths.is_empty())?,
        access_key_id: values.text("cfn.access_key_id")?,
        secret_access_key: values.text("cfn.secret_access_key")?,
        deployment_keys: values.list("cfn.deployment_key"),
    })
}

fn credentials(values: &Values, section: &str, interface: &str) -> Option<Credentials> {
    let text = |key: &str| values.text(&format!("{section}.{key}"));
    Some(Credentials {
        auth_url: values.url(&format!("{section}.auth_url"))?,
        user_id: text("user_id")?,
        password: text("password")?,
        project_id: text("project_id")?,
        region: text("region_name"),
        interface: text("interface").unwrap_or(interface.into()),
    })
}

fn heat(values: &Values, interface: &str) -> Option<Heat> {
    Some(Heat {
        credentials: credentials(values, "heat", interface)?,
        stack_id: values.text("heat.stack_id")?,
        resource_name: values.text("heat.resource_name")?,
    })
}

fn zaqar(values: &Values, interface: &str) -> Option<Zaqar> {
    let credentials = credentials(values, "zaqar", interface)?;
    Some(Zaqar { credentials, queue_id: values.text("zaqar.queue_id")? })
}
