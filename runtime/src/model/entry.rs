//! A listed deployment, kept as text until it is needed.

use std::sync::Arc;

use super::{Deployment, DeploymentId, Kind, Raw};

/// Entries without an id are junk that nobody waits for. Each costs a record, so few are taken.
const JUNK_LIMIT: usize = 1000;

/// Parsed JSON takes many times the memory of its text, so a long list is held as these, and each
/// is opened only while it is worked on. Cloning one is cheap.
#[derive(Clone, Debug)]
pub struct Entry {
    pub id: DeploymentId,
    pub kind: Kind,
    text: Arc<str>,
}

impl Entry {
    /// The entries of a list, which are parsed one at a time.
    pub fn list(list: &Raw) -> Vec<Self> {
        let mut junk = 0;
        let entries = list.items().filter(|entry| {
            let has_id = entry.members().any(|(key, _)| key == "id");
            junk += usize::from(!has_id);
            has_id || junk <= JUNK_LIMIT
        });
        entries.map(|entry| Self::from(&Deployment::read(&entry))).collect()
    }

    pub fn open(&self) -> Deployment {
        let document = serde_json::from_str(&self.text).unwrap_or_default();
        Deployment { id: self.id.clone(), kind: self.kind.clone(), document }
    }
}

impl From<&Deployment> for Entry {
    fn from(deployment: &Deployment) -> Self {
        let text = deployment.document.to_string().into();
        Self { id: deployment.id.clone(), kind: deployment.kind.clone(), text }
    }
}
