//! `completion-handle` and `completion-signal`: how older templates learn that a refresh is done.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::deploy::Setup;
use crate::http::{self, Method, Request};
use crate::model::json;
use crate::render::Tree;

const KEYS: [(&str, Method); 2] =
    [("completion-handle", Method::PUT), ("completion-signal", Method::POST)];

/// What the metadata says about these calls. A value that it lacks is empty.
#[derive(Deserialize, Serialize)]
pub struct Completion {
    instance: String,
    /// One for each of [`KEYS`].
    urls: [String; 2],
}

impl Completion {
    pub fn of(metadata: &Tree) -> Self {
        let text =
            |key: &str| metadata.get(key).map(|value| value.raw().text()).unwrap_or_default();
        Self { instance: text("instance-id"), urls: KEYS.map(|(key, _)| text(key)) }
    }
}

/// Fails only if a later refresh could do better. An expired URL stays in the metadata for good.
pub fn announce(setup: &Setup, Completion { instance, urls }: Completion) -> Result<()> {
    let body = json!({
        "Status": "SUCCESS",
        "Reason": "Configuration Complete",
        "UniqueId": instance,
        "Data": "Finished os-refresh-config.",
    });
    let mut announced = Ok(());
    for ((key, method), url) in KEYS.into_iter().zip(urls) {
        if url.is_empty() || instance.is_empty() {
            continue;
        }
        let sent = send(setup, key, method, &url, &body);
        match sent.with_context(|| format!("failed to call the {key}")) {
            Err(error) if error.downcast_ref().is_some_and(http::Error::is_transient) => {
                announced = Err(error);
            }
            Err(error) => tracing::error!("{error:#}"),
            Ok(()) => {}
        }
    }
    announced
}

fn send(setup: &Setup, key: &str, method: Method, url: &str, body: &Value) -> Result<()> {
    let url = http::parse_url(key, url)?;
    if let Some(error) = &setup.policy_error {
        anyhow::bail!("nothing is sent until the server's policy is mended: {error}");
    }
    setup.policy.check_signal_host(&url)?;
    let request = Request::new(method, url).json(json::spaced(body));
    setup.client.send_result(&request, &|next| setup.policy.check_signal_host(next))?;
    Ok(())
}
