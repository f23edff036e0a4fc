//! Whether the state on this disk is this server's, or came with a copy of another's disk.
//!
//! The agent keeps a record of the server that it last acted as, and compares it with what the
//! machine says now. Only new boot data or new settings make a new server. A new instance id alone may
//! be a copy or the same server, so the agent then does nothing until someone says which.

mod belongings;
mod identity;
mod unrecorded;
mod verdict;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub use belongings::Cleaning;
use identity::Identity;
use verdict::{Leaving, Verdict, judge, unknown_among};

use crate::collect::{self, Stamp};
use crate::deploy::parallel::Queue;
use crate::journal::Journal;
use crate::paths::Paths;
use crate::settings::{Arguments, Settings};
use crate::{deploy, files};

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
