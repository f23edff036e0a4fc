//! Whether the state on this disk is this server's, or came with a copy of another's disk.
//!
//! The agent keeps a record of the server that it last acted as, and compares it with what the
//! machine says now. Only new boot data or new settings make a new server. A new instance id alone may
//! be a copy or the same server, so the agent then does nothing until someone says which.

mod belongings;
mod identity;
mod unrecorded;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub use belongings::Cleaning;
use belongings::Extent;
use identity::{Identity, are_others, named_by_heat};

use crate::collect::{self, Cache, Stamp};
use crate::deploy::parallel::Queue;
use crate::journal::Journal;
use crate::model::Digest;
use crate::paths::Paths;
use crate::settings::{Arguments, Settings};
use crate::{deploy, files, render};

const RECORD: &str = "instance.json";
const RECORD_LIMIT: u64 = 64 << 10;
const DISCONNECTED: &str = "this disk may be a copy of another server's, so nothing is asked of Heat \
    or told to it: the metadata cache is a server's, but no settings and no boot data name one. On \
    a copy, stop the agent and run `heatshield clean`. If it is the same server, put its settings \
    back in os-collect-config.conf";

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Record {
    #[serde(flatten)]
    identity: Identity,
    /// Present until all that was the earlier server's is out of the way.
    #[serde(skip_serializing_if = "Option::is_none")]
    leaving: Option<Leaving>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
struct Leaving {
    extent: Extent,
    /// Whom the new server polls as.
    servers: Vec<Digest>,
    /// The name of the directory that takes it.
    into: String,
}

enum Verdict {
    Own,
    Foreign(Leaving),
    /// Why the disk may be a copy.
    Doubt(String),
    /// Only the cache names a server, and a refresh would take its settings from there.
    Disconnected,
}

/// The record, what its identity should become, and why.
struct Finding {
    stored: Option<Record>,
    identity: Identity,
    verdict: Verdict,
}

impl Finding {
    fn new(paths: &Paths, settings: &Settings) -> Self {
        let bytes = files::read(&paths.state(RECORD), RECORD_LIMIT).ok();
        let stored: Option<Record> = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let now = Identity::of_machine(paths, settings);
        let before = stored.clone().unwrap_or_else(|| Record {
            identity: unrecorded::infer(paths, settings, &now),
            leaving: None,
        });
        let verdict = match (judge(paths, settings, &before.identity, &now), before.leaving) {
            (Verdict::Own | Verdict::Disconnected, Some(mut leaving)) => {
                if leaving.servers.is_empty() {
                    // It had no way to Heat when it began, and may have been given one since.
                    let named = [&now.servers[..], &now.polled].concat();
                    leaving.servers = unknown_among(named, &before.identity, settings);
                }
                Verdict::Foreign(leaving)
            }
            (verdict, _) => verdict,
        };
        Self { stored, identity: now.or(before.identity), verdict }
    }
}

fn judge(paths: &Paths, settings: &Settings, before: &Identity, now: &Identity) -> Verdict {
    let foreign = |extent, servers: &[Digest]| {
        let into = crate::log::now().replace(':', "");
        Verdict::Foreign(Leaving { extent, servers: servers.into(), into })
    };
    if let Some((old, new)) = now.other_instance_than(before) {
        return if now.boot_data.is_some() && now.boot_data != before.boot_data {
            let is_by_hand = now.servers.is_empty() && has_new_settings(before, now, settings);
            foreign(Extent::Everything, if is_by_hand { &now.polled } else { &now.servers })
        } else if !now.has_heat() {
            if !before.has_heat() && named_by_heat(settings).is_empty() {
                return Verdict::Own;
            }
            // The image was cleaned by hand. What is left would bring the earlier settings back.
            let files = [render::metadata::fallbacks(paths), identity::local_files(settings)];
            let named = files.iter().flatten().flat_map(|file| identity::named_in(file));
            foreign(Extent::Connection, &unknown_among(named.collect(), before, settings))
        } else if has_new_settings(before, now, settings) {
            // It may be the same server under a new address, so it keeps its journal.
            foreign(Extent::Connection, &now.polled)
        } else {
            Verdict::Doubt(format!(
                "the instance id has changed from {old} to {new}, and there is no new boot data \
                 from Heat"
            ))
        };
    }
    if has_anothers_boot_data(before, now, settings) {
        foreign(Extent::Connection, &now.servers)
    } else if has_settings_in_place_of_boot_data(before, now, settings) {
        foreign(Extent::Connection, &now.polled)
    } else if now.has_other_firmware_than(before) {
        Verdict::Doubt("the machine's UUID has changed, and cloud-init has no new id".into())
    } else if is_disconnected(now, settings) {
        Verdict::Disconnected
    } else {
        Verdict::Own
    }
}

/// Whether the boot data has changed, to that of a server whose state this is not. A server that
/// Heat has moved to another address is there already when a rebuild brings boot data for it.
fn has_anothers_boot_data(before: &Identity, now: &Identity, settings: &Settings) -> bool {
    if now.servers.is_empty() || now.servers == before.servers {
        return false;
    }
    let cached = named_by_heat(settings);
    if before.servers.is_empty() {
        return are_others(&cached, &now.servers);
    }
    let acted_as = if cached.is_empty() { &before.polled } else { &cached };
    !now.follows_boot_data() || are_others(acted_as, &now.servers)
}

/// Whether the boot data is gone and the settings are new, as on an image that was cleaned by hand.
fn has_settings_in_place_of_boot_data(
    before: &Identity,
    now: &Identity,
    settings: &Settings,
) -> bool {
    now.boot_data.is_none()
        && !before.servers.is_empty()
        && has_new_settings(before, now, settings)
        && are_others(&named_by_heat(settings), &now.polled)
}

/// Whether the agent is to poll Heat, and nothing but Heat's cached replies says as whom.
fn is_disconnected(now: &Identity, settings: &Settings) -> bool {
    let is_transport = |name: &String| collect::TRANSPORTS.contains(&name.as_str());
    if now.has_heat() || !settings.collectors.iter().any(is_transport) {
        return false;
    }
    let cached = named_by_heat(settings);
    let local = identity::local_files(settings);
    let mut given = local.iter().flat_map(|file| identity::named_in(file));
    !cached.is_empty() && !given.any(|server| cached.contains(&server))
}

/// Those of `servers` that neither the earlier server nor Heat's replies to it have named.
fn unknown_among(mut servers: Vec<Digest>, before: &Identity, settings: &Settings) -> Vec<Digest> {
    let known = [&before.polled[..], &before.servers, &named_by_heat(settings)].concat();
    servers.retain(|server| !known.contains(server));
    servers
}

/// Whether someone has given the server settings that the earlier one neither had nor was offered,
/// as user data does for a server that Heat did not create.
fn has_new_settings(before: &Identity, now: &Identity, settings: &Settings) -> bool {
    let cached = Cache::files_in(&settings.cachedir);
    let offered = cached.iter().flat_map(|file| identity::named_in(file));
    let mut known = before.polled.iter().chain(&before.servers).copied().chain(offered);
    !now.polled.is_empty() && !known.any(|server| now.polled.contains(&server))
}

fn doubt(cause: &str) -> String {
    format!(
        "this disk may be a copy of another server's, so nothing is asked of Heat or told to it: \
         {cause}. On a copy, stop the agent and run `heatshield clean`. If it is the same server, \
         run `heatshield same-server`"
    )
}

/// An error unless a command may poll and signal with the settings and the state on this disk.
pub fn check(paths: &Paths, settings: &Settings) -> Result<()> {
    match Finding::new(paths, settings).verdict {
        Verdict::Own => Ok(()),
        Verdict::Doubt(cause) => bail!(doubt(&cause)),
        Verdict::Disconnected => bail!(DISCONNECTED),
        Verdict::Foreign(_) => bail!(
            "the settings and the state on this disk are still those of the server that it was \
             copied from. The agent sets them aside when it starts: start heatshield.service"
        ),
    }
}

/// For an agent, before it does anything. Returns whether it has set another server's state aside,
/// after which the settings must be read again. After an error the agent must not act.
pub fn take_over(paths: &Paths, arguments: &Arguments, settings: &Settings) -> Result<bool> {
    let Finding { stored, identity, verdict } = Finding::new(paths, settings);
    match verdict {
        Verdict::Doubt(cause) => bail!(doubt(&cause)),
        Verdict::Disconnected => bail!(DISCONNECTED),
        Verdict::Foreign(_) => leave(paths, arguments, settings)
            .context("this is a new server, and waits to be rid of what was the earlier one's")
            .map(|()| true),
        Verdict::Own => {
            // An image's builder that never had a way to Heat leaves nothing to doubt.
            let is_worth_noting = identity.is_known() && identity.has_heat();
            let is_due = stored.map_or(is_worth_noting, |old| old.identity != identity);
            if is_due && let Err(error) = store(paths, &Record { identity, leaving: None }) {
                // Without the record a copy is still told by the cache and the journal.
                tracing::warn!("{error:#}");
            }
            Ok(false)
        }
    }
}

fn leave(paths: &Paths, arguments: &Arguments, settings: &Settings) -> Result<()> {
    let journal = Journal::new(paths);
    let is_busy = journal.pass_is_running() || files::is_locked(&paths.refresh_lock());
    ensure!(!is_busy && !Queue::new(paths).is_served(), "a deployment is still running");
    let _lock = journal.lock()?;
    // Another agent may have done it meanwhile, and then gone on as the new server.
    let Finding { identity, verdict: Verdict::Foreign(leaving), .. } =
        Finding::new(paths, settings)
    else {
        return Ok(());
    };
    let aside = paths.state(belongings::ASIDE).join(&leaving.into);
    // The evidence is among what goes, so after a crash only this would say to go on.
    store(paths, &Record { identity: identity.clone(), leaving: Some(leaving.clone()) })?;

    deploy::recover(&journal, paths);
    belongings::set_aside(paths, settings, leaving.extent, &leaving.servers, &aside)?;
    let left = Settings::load(paths, &arguments.as_stored())?;
    belongings::check_operators_files(&left, &leaving.servers)?;
    let identity = Identity { polled: identity::polled_by(&left), ..identity };
    store(paths, &Record { identity, leaving: None })?;
    tracing::info!("this is a new server; what was the earlier one's is in {}", aside.display());
    Ok(())
}

/// Ends a doubt in favour of the state on the disk. Returns whether there was one.
pub fn confirm(paths: &Paths, settings: &Settings) -> Result<bool> {
    let Finding { stored, identity, verdict } = Finding::new(paths, settings);
    match verdict {
        Verdict::Own => Ok(false),
        Verdict::Disconnected => bail!(DISCONNECTED),
        Verdict::Doubt(_) => {
            // The server that it is the same as may not be rid of an earlier one's state yet.
            let leaving = stored.and_then(|record| record.leaving);
            store(paths, &Record { identity, leaving }).map(|()| true)
        }
        Verdict::Foreign(_) => bail!(
            "the boot data or the settings are for another server than the state on this disk is, \
             so this is a new one; start heatshield.service"
        ),
    }
}

fn store(paths: &Paths, record: &Record) -> Result<()> {
    files::create_dir(&paths.state(""), 0o755)?;
    files::write(&paths.state(RECORD), serde_json::to_vec(record)?, 0o600)
}

/// While these stay the same, so does a server's right to its state.
pub fn stamps(paths: &Paths, settings: &Settings) -> Vec<Option<Stamp>> {
    let own: [PathBuf; 2] = [paths.state(RECORD), paths.instance_id()];
    own.iter().chain(&settings.heat_local).map(|file| collect::stamp(file)).collect()
}
