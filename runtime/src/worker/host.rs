//! `host`: facts that few hooks need.

use std::collections::HashMap;

use wasmtime::Result;

use super::link::bindings::heatshield::hook::host::Host;
use super::{State, ask, place, wit};
use crate::capability::Request;
use crate::model::Digest;

/// The key of each deployment, by its id.
pub fn keys(deployments: &[wit::Deployment]) -> HashMap<String, String> {
    deployments.iter().map(|one| (one.id.clone(), key(one))).collect()
}

/// Hooks store keys, so this must give the same in every release.
fn key(deployment: &wit::Deployment) -> String {
    let input = |name: &str| -> Option<String> {
        let entry = deployment.inputs.iter().find(|entry| entry.name == name)?;
        serde_json::from_str(&entry.value).ok()
    };
    let identity = match input("deploy_stack_id").zip(input("deploy_resource_name")) {
        Some((stack, resource)) => format!("resource\0{stack}\0{resource}"),
        None => format!("name\0{}", deployment.name),
    };
    hex::encode(&Digest::of(identity.as_bytes()).bytes()[..16])
}

impl Host for State {
    fn document(&mut self) -> Result<String> {
        Ok(self.document.clone())
    }

    fn key_of(&mut self, id: String) -> Result<Option<String>> {
        Ok(self.keys.get(&id).cloned())
    }

    fn host_name(&mut self) -> Result<Result<String, String>> {
        ask(Request::HostName)
    }

    fn note_place(&mut self, noted: String) -> Result<()> {
        place::note(&noted);
        Ok(())
    }
}
