//! Whose state it is if no record says so, as when the Python agent or an early release left it.
//!
//! The cache has the boot data that the state began with, and Heat tells each deployment the id of
//! its server. State that neither of them shows to be another server's is this one's.

use std::path::PathBuf;

use super::identity::{Identity, NO_DATA_SOURCE, are_others, named_by_heat, read_id};
use crate::collect::Cache;
use crate::files;
use crate::journal::Journal;
use crate::model::document;
use crate::paths::Paths;
use crate::settings::Settings;

/// cloud-init has a directory here for each instance that this disk has been.
const INSTANCES: &str = "/var/lib/cloud/instances";
/// What it notes as the previous id if there was none.
const NO_IDS: [&str; 2] = ["no_previous_instance_id", NO_DATA_SOURCE];

/// The server that the state was made on.
pub fn infer(paths: &Paths, settings: &Settings, now: &Identity) -> Identity {
    if !now.is_known() {
        return now.clone();
    }
    let (journal, mut others) = (Journal::new(paths), Vec::new());
    for id in journal.recorded().iter().filter(|_| now.instance_id.is_some()) {
        match journal.record(id).input("deploy_server_id").map(str::to_lowercase) {
            named if named == now.instance_id => return now.clone(),
            named => others.extend(named.filter(|id| uuid::Uuid::try_parse(id).is_ok())),
        }
    }
    // Heat makes up the id of a server that Nova did not create, so another id alone proves nothing.
    let previous = read_id(&paths.at("/var/lib/cloud/data/previous-instance-id"));
    let was_this_disk =
        |id: &String| previous.as_ref() == Some(id) || paths.at(INSTANCES).join(id).is_dir();
    let earlier_id = others.first().filter(|_| others.iter().all(was_this_disk)).cloned();
    let cache_names_others = are_others(&named_by_heat(settings), &now.polled);
    let earlier_id = earlier_id.or_else(|| {
        // A server that has been answered under settings of its own has no use for the boot data.
        let matters = now.follows_boot_data() || cache_names_others;
        matters.then(|| owner_of_boot_data(paths, now.instance_id.as_ref()?))?
    });

    let cached = Cache::new(settings).first("heat_local");
    let first = cached.and_then(|file| document::read_settings(&file).ok());
    let first = first.map(Identity::of_boot_data).filter(|first| !first.servers.is_empty());
    let has_own_settings = !now.polled.is_empty() && !now.follows_boot_data();
    let has_new_boot_data = !now.servers.is_empty()
        && match &first {
            Some(first) => first.servers != now.servers,
            None => earlier_id.is_some() && has_own_settings,
        };
    let same_instance = |first: Option<Identity>| Identity {
        instance_id: now.instance_id.clone(),
        ..first.unwrap_or_default()
    };
    let lacks_comparison = now.boot_data.is_none() || first.is_none() && !has_own_settings;
    // A cache that names other servers may be a proxy's, but not beyond doubt if the id is new.
    let suspected = previous.filter(|id| {
        cache_names_others && Some(id) != now.instance_id.as_ref() && !NO_IDS.contains(&id.as_str())
    });
    match has_new_boot_data {
        // It may have run as the new server for long, so Heat's cached replies decide.
        true if now.follows_boot_data() => same_instance(first),
        // They also do if there are not two sets of boot data to compare.
        false if earlier_id.is_none() && suspected.is_none() && lacks_comparison => {
            same_instance(first)
        }
        true => Identity {
            instance_id: now.instance_id.as_ref().map(|_| earlier_id.unwrap_or("unknown".into())),
            ..first.unwrap_or_default()
        },
        false => Identity {
            instance_id: earlier_id.or(suspected).or(now.instance_id.clone()),
            firmware_uuid: None,
            ..now.clone()
        },
    }
}

/// An earlier instance whose user data had boot data from Heat, if the present one's had none.
fn owner_of_boot_data(paths: &Paths, present: &str) -> Option<String> {
    let had_boot_data = |dir: PathBuf| {
        let user_data = files::read_text(&dir.join("user-data.txt.i")).ok()?;
        Some((dir.file_name()?.to_str()?.to_lowercase(), user_data.contains("cfn-init-data")))
    };
    let all = files::list(&paths.at(INSTANCES)).ok()?;
    let all = Vec::from_iter(all.into_iter().filter_map(had_boot_data));
    all.iter().find(|(id, had)| id == present && !had)?;
    all.into_iter().find_map(|(id, had)| had.then_some(id))
}
