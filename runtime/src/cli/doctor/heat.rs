//! Whether Heat answers over each transport that the settings name.

use super::Finding;
use crate::collect::{Collector, transports};
use crate::http::{Client, Error, Kind, Method, Request};
use crate::model::document;
use crate::openstack::Session;
use crate::paths::Paths;
use crate::settings::{Settings, Zaqar};

pub fn check(paths: &Paths, settings: &Settings) -> Vec<Finding> {
    if let Err(error) = crate::instance::check(paths, settings) {
        return vec![Finding::problem(error.to_string(), "see snapshots.md in the manual")];
    }
    let ask = |name: &str| {
        let error = match &settings.zaqar {
            Some(zaqar) if name == "zaqar" => look_at_queue(settings, zaqar).err(),
            _ => poll(paths, settings, name),
        };
        match error {
            None => Finding::ok(format!("answers the {name} collector")),
            Some(error) => Finding::problem(format!("{name}: {error}"), fix(error.kind)),
        }
    };
    match is_configured(settings) {
        true => transports(settings).map(String::as_str).map(ask).collect(),
        false => vec![unconfigured(settings)],
    }
}

pub fn is_configured(settings: &Settings) -> bool {
    transports(settings).next().is_some()
}

fn poll(paths: &Paths, settings: &Settings, name: &str) -> Option<Error> {
    let alone = Settings { collectors: vec![name.into()], ..settings.clone() };
    let mut collector = Collector::new(paths, &alone, false);
    collector.peek();
    collector.health().pop()?.error
}

/// The collector would take messages off the queue, and the agent would never see them.
fn look_at_queue(settings: &Settings, zaqar: &Zaqar) -> Result<(), Error> {
    let client = Client::new(settings.ca_files.clone());
    let list = |url| Ok(Request::new(Method::GET, url));
    Session::new(zaqar.credentials.clone()).call_queue(&client, &zaqar.queue_id, list).map(drop)
}

fn unconfigured(settings: &Settings) -> Finding {
    let Some(file) = settings.heat_local.iter().rfind(|file| file.exists()) else {
        return Finding::problem(
            "no transport has all its settings, and cloud-init left no data from Heat",
            "give the server `user_data_format: SOFTWARE_CONFIG`, and see `cloud-init status --long`",
        );
    };
    match document::read_settings(file) {
        Ok(data) if data["os-collect-config"].is_object() => Finding::problem(
            format!("the agent has not taken its settings from {}", file.display()),
            "start the agent, with heat_local among its collectors",
        ),
        Ok(_) => Finding::problem(
            format!("{} does not say how to reach Heat", file.display()),
            "give the server `user_data_format: SOFTWARE_CONFIG`",
        ),
        Err(error) => Finding::problem(format!("{error:#}"), "see `cloud-init status --long`"),
    }
}

fn fix(kind: Kind) -> &'static str {
    match kind {
        Kind::Dns => {
            "check /etc/resolv.conf and the subnet's name servers, or put the name in /etc/hosts"
        }
        Kind::Connect | Kind::Timeout => {
            "check the route, the security group and any proxy variables"
        }
        Kind::Tls => "do as the error says; `ca_file` is a setting under [DEFAULT]",
        Kind::Auth => {
            "check that the stack still exists, and that Heat's policy lets servers read their metadata"
        }
        Kind::Catalog => "check `region_name` and `interface` against Keystone's catalog",
        Kind::Status => "check that the stack still exists, then read the service's log",
        Kind::Reply | Kind::TooLarge => {
            "check that the URL leads to Heat, and that no proxy answers in its place"
        }
        Kind::Settings => "correct os-collect-config.conf",
    }
}
