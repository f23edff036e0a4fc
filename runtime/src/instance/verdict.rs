//! The rules that tell from two identities and the cache whose the state is. They change nothing.

use serde::{Deserialize, Serialize};

use super::belongings::Extent;
use super::identity::{self, Identity, are_others, named_by_heat};
use crate::collect::{self, Cache};
use crate::model::Digest;
use crate::paths::Paths;
use crate::render;
use crate::settings::Settings;

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Leaving {
    pub extent: Extent,
    /// Whom the new server polls as.
    pub servers: Vec<Digest>,
    /// The name of the directory that takes it.
    pub into: String,
}

pub enum Verdict {
    Own,
    Foreign(Leaving),
    /// Why the disk may be a copy.
    Doubt(String),
    /// Only the cache names a server, and a refresh would take its settings from there.
    Disconnected,
}

pub fn judge(paths: &Paths, settings: &Settings, before: &Identity, now: &Identity) -> Verdict {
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
pub fn unknown_among(
    mut servers: Vec<Digest>,
    before: &Identity,
    settings: &Settings,
) -> Vec<Digest> {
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
