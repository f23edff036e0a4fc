//! What tells one server from another. It holds digests in the place of credentials.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::collect::{self, Cache, TRANSPORTS};
use crate::model::document::{self, SETTINGS};
use crate::model::{Digest, json};
use crate::paths::Paths;
use crate::settings::Settings;
use crate::{files, text};

/// Nova's libvirt driver puts the server's id here, and unlike a file it is never stale.
const FIRMWARE_UUID: &str = "/sys/class/dmi/id/product_uuid";
/// What cloud-init calls the instance when no data source answers, as in an outage.
pub const NO_DATA_SOURCE: &str = "iid-datasource-none";
const ID_LIMIT: u64 = 1024;

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Identity {
    pub instance_id: Option<String>,
    pub firmware_uuid: Option<String>,
    /// Of all the settings in the boot data.
    pub boot_data: Option<Digest>,
    /// Of whom the boot data says to poll as, for each transport. A new password changes none.
    pub servers: Vec<Digest>,
    /// The same for the settings.
    pub polled: Vec<Digest>,
}

impl Identity {
    pub fn of_machine(paths: &Paths, settings: &Settings) -> Self {
        let documents = settings.heat_local.iter().flat_map(|file| document::read_settings(file));
        // As in the merge, the last file that has settings wins.
        let boot_data = documents.max_by_key(|one| one[SETTINGS].is_object());
        let mut polled = polled_by(settings);
        if polled.is_empty() {
            // A run that names only other collectors must not pass for a disk without credentials.
            polled.extend(TRANSPORTS.iter().filter_map(|name| polled_as(name, settings)));
        }
        Self {
            instance_id: read_id(&paths.instance_id()).filter(|id| id != NO_DATA_SOURCE),
            firmware_uuid: read_id(&paths.at(FIRMWARE_UUID)),
            polled,
            ..boot_data.map(Self::of_boot_data).unwrap_or_default()
        }
    }

    pub fn of_boot_data(mut document: Value) -> Self {
        document.sort_all_objects();
        let server = |(transport, url, keys): (&str, &str, &[&str])| {
            let text = |key: &str| json::text(&document[SETTINGS][transport][key]);
            let url = text(url).parse().ok()?;
            Some(server(transport, &url, keys.iter().map(|key| text(key))))
        };
        let transports: [(_, _, &[&str]); 4] = [
            ("cfn", "metadata_url", &["stack_name", "access_key_id"]),
            ("heat", "auth_url", &["stack_id", "resource_name"]),
            ("request", "metadata_url", &[]),
            ("zaqar", "auth_url", &["queue_id"]),
        ];
        Self {
            boot_data: Some(Digest::of(document.to_string().as_bytes())),
            servers: transports.into_iter().filter_map(server).collect(),
            ..Self::default()
        }
    }

    pub fn is_known(&self) -> bool {
        self.instance_id.is_some() || self.boot_data.is_some()
    }

    /// Whether it has any way to Heat, without which nobody could act as it.
    pub fn has_heat(&self) -> bool {
        !self.servers.is_empty() || !self.polled.is_empty()
    }

    /// What the machine does not say just now is as it was `before`.
    pub fn or(self, before: Self) -> Self {
        Self {
            instance_id: self.instance_id.or(before.instance_id),
            firmware_uuid: self.firmware_uuid.or(before.firmware_uuid),
            servers: if self.boot_data.is_some() { self.servers } else { before.servers },
            boot_data: self.boot_data.or(before.boot_data),
            polled: if self.polled.is_empty() { before.polled } else { self.polled },
        }
    }

    /// The old id and the new, if they are of two instances. One instance has another id under
    /// each of cloud-init's data sources, and then only the firmware can tell.
    pub fn other_instance_than<'a>(&'a self, before: &'a Self) -> Option<(&'a str, &'a str)> {
        let (old, new) = (before.instance_id.as_deref()?, self.instance_id.as_deref()?);
        let is_same_machine = self.firmware_uuid == before.firmware_uuid
            && self.firmware_uuid.as_deref().is_some_and(|uuid| uuid == old || uuid == new)
            && self.boot_data == before.boot_data;
        (old != new && !is_same_machine).then_some((old, new))
    }

    /// Whether the firmware shows a move that cloud-init has missed. A new main board is none, so
    /// the UUID counts only if it was the instance's id, or if cloud-init has none to give.
    pub fn has_other_firmware_than(&self, before: &Self) -> bool {
        let uuids = self.firmware_uuid.as_ref().zip(before.firmware_uuid.as_ref());
        uuids.is_some_and(|(new, old)| new != old)
            && before.instance_id.is_some()
            && (self.instance_id.is_none() || before.instance_id == before.firmware_uuid)
    }

    /// Whether the settings poll as the server that the boot data names, and as no other.
    pub fn follows_boot_data(&self) -> bool {
        !self.polled.is_empty() && are_among(&self.polled, &self.servers)
    }
}

pub fn are_among(some: &[Digest], all: &[Digest]) -> bool {
    some.iter().all(|one| all.contains(one))
}

/// Whether both name a server, and none is in both.
pub fn are_others(some: &[Digest], others: &[Digest]) -> bool {
    !some.is_empty() && !others.is_empty() && !some.iter().any(|one| others.contains(one))
}

/// The servers whose settings Heat's cached replies have: the first, the last and the latest.
pub fn named_by_heat(settings: &Settings) -> Vec<Digest> {
    let is_reply = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.split_once(".json").is_some_and(|(key, _)| TRANSPORTS.contains(&key))
    };
    let replies = Cache::files_in(&settings.cachedir).into_iter().filter(is_reply);
    replies.flat_map(|file| named_in(&file)).collect()
}

/// The files of the `local` source.
pub fn local_files(settings: &Settings) -> Vec<PathBuf> {
    let all = settings.local.iter().flat_map(|dir| files::list(dir).unwrap_or_default());
    all.filter(|file| file.is_file()).collect()
}

/// The servers whose settings a file of metadata has.
pub fn named_in(file: &Path) -> Vec<Digest> {
    let identity = document::read_settings(file).map(Identity::of_boot_data);
    identity.map(|identity| identity.servers).unwrap_or_default()
}

pub fn polled_by(settings: &Settings) -> Vec<Digest> {
    collect::transports(settings).filter_map(|name| polled_as(name, settings)).collect()
}

fn polled_as(transport: &str, settings: &Settings) -> Option<Digest> {
    let (url, names) = match transport {
        "cfn" => {
            let cfn = settings.cfn.as_ref()?;
            (&cfn.endpoint.url, vec![&cfn.stack_name, &cfn.access_key_id])
        }
        "heat" => {
            let heat = settings.heat.as_ref()?;
            (&heat.credentials.auth_url, vec![&heat.stack_id, &heat.resource_name])
        }
        "zaqar" => {
            let zaqar = settings.zaqar.as_ref()?;
            (&zaqar.credentials.auth_url, vec![&zaqar.queue_id])
        }
        _ => (&settings.request.as_ref()?.url, Vec::new()),
    };
    Some(server(transport, url, names.into_iter().cloned()))
}

fn server(transport: &str, url: &Url, names: impl Iterator<Item = String>) -> Digest {
    let query = url.query().unwrap_or_default().split('&');
    let unsigned = query.filter(|pair| !pair.is_empty() && !pair.starts_with("temp_url_"));
    let place = [transport, &url[..url::Position::AfterPath]].into_iter().chain(unsigned);
    Digest::of(Vec::from_iter(place.map(String::from).chain(names)).join("\n").as_bytes())
}

/// In lower case, since firmware may spell a UUID in either.
pub fn read_id(file: &Path) -> Option<String> {
    let bytes = files::read(file, ID_LIMIT).ok()?;
    let id = text::inert(text::decode(&bytes).text.trim()).to_lowercase();
    Some(id).filter(|id| !id.is_empty())
}
