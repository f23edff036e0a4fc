//! What is missing on a server whose agent has nowhere to get deployments from.

use crate::collect::{self, Source};
use crate::model::document::{self, SETTINGS};
use crate::settings::Settings;

const FORMAT: &str = "give the server `user_data_format: SOFTWARE_CONFIG`";

/// `keys` are those of the last round, after which any settings in them have been taken.
pub fn explain(settings: &Settings, keys: &[String]) -> Option<String> {
    let has = |source: Source| keys.iter().any(|key| Source::of_key(key) == Some(source));
    let asks = |name: &str| settings.collectors.iter().any(|collector| collector == name);
    let is_meant_to_poll = collect::TRANSPORTS.into_iter().any(asks);
    if collect::has_transport(settings)
        || has(Source::Local)
        || has(Source::Boot) && !is_meant_to_poll
    {
        return None;
    }
    let incomplete = settings.incomplete.iter().find(|(transport, _)| asks(transport));
    let boot_data = settings.heat_local.iter().rfind(|file| file.exists());
    let cause = match (incomplete, boot_data) {
        (Some((transport, lacking)), _) => {
            format!("[{transport}] in the settings lacks {}", lacking.join(", "))
        }
        (None, None) => format!(
            "no transport is set, and cloud-init left no data from Heat in {}; {FORMAT}, and see \
             `cloud-init status --long`",
            settings.heat_local.last()?.display()
        ),
        (None, Some(file)) => match document::read_settings(file) {
            Err(error) => format!("no transport is set, and {error:#}"),
            Ok(data) if data[SETTINGS].is_object() && !asks("heat_local") => format!(
                "no transport is set, and {} is not read; add heat_local to `collectors`",
                file.display()
            ),
            Ok(_) => format!("no transport is set, and {} gave none; {FORMAT}", file.display()),
        },
    };
    Some(format!("there is nowhere to get deployments from: {cause}"))
}
