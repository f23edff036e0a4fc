//! Refuses a reply that is older than one already seen.
//!
//! Swift's replicas catch up slowly, so a poll can get an old object after a new one. Taking it
//! would withdraw every deployment that was listed in between.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use url::Url;

use crate::files;
use crate::http::{Reply, Result};
use crate::model::Digest;

/// An older reply that stands for this long is no stray replica: the server's clock was set back.
pub const PATIENCE: Duration = Duration::from_secs(15 * 60);

/// The newest reply. It is stored outside the cache, which may be lost.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Mark {
    /// A digest, since the URL is a secret. Dates from another URL say nothing.
    url: Option<Digest>,
    body: Option<Digest>,
    /// Swift's `X-Timestamp`, which is finer than `Last-Modified`.
    timestamp: Option<Duration>,
    modified: Option<Duration>,
    /// Since when, by our own clock, every reply has been older.
    older_since: Option<Duration>,
}

pub struct Newest {
    file: PathBuf,
    url: Digest,
    /// What the last reply makes of the mark, until it is committed.
    pending: Option<Mark>,
    /// A mark that the disk would not take.
    unsaved: Option<Mark>,
}

impl Newest {
    pub fn new(file: PathBuf, url: &Url) -> Self {
        Self { file, url: Digest::of(url.as_str().as_bytes()), pending: None, unsaved: None }
    }

    pub fn check(&mut self, reply: &Reply) -> Result<()> {
        self.pending = None;
        let Some(seen) = self.mark_of(reply) else {
            return Ok(());
        };
        let known = self.known();
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let since = known.older_since.filter(|since| *since <= now).unwrap_or(now);
        let (next, verdict) = if seen.body == known.body {
            // Some servers date every reply afresh, and an idle poll must write nothing.
            (Mark { older_since: None, ..known.clone() }, Ok(()))
        } else if seen.is_older_than(&known) && now - since < PATIENCE {
            let what = "older metadata than before. It is taken only if it stands for 15 minutes";
            (Mark { older_since: Some(since), ..known.clone() }, Err(reply.invalid(what)))
        } else {
            (seen, Ok(()))
        };
        self.pending = Some(next).filter(|next| *next != known);
        verdict
    }

    /// Forgets the last reply, whose body was unusable.
    pub fn discard(&mut self) {
        self.pending = None;
    }

    pub fn commit(&mut self) {
        let Some(mark) = self.pending.take() else { return };
        let text = serde_json::to_vec(&mark).unwrap_or_default();
        let saved = files::create_dir(self.file.parent().unwrap_or(&self.file), 0o755)
            .and_then(|()| files::replace(&self.file, text, 0o600));
        self.unsaved = saved.is_err().then_some(mark);
    }

    /// The file is read each time, because a pass polls too.
    fn known(&self) -> Mark {
        let stored = || serde_json::from_slice(&std::fs::read(&self.file).ok()?).ok();
        let known = self.unsaved.clone().or_else(stored);
        known.filter(|mark| mark.url == Some(self.url)).unwrap_or_default()
    }

    /// `None` for a reply without a date.
    fn mark_of(&self, reply: &Reply) -> Option<Mark> {
        let timestamp = reply.header("X-Timestamp").and_then(|text| {
            Duration::try_from_secs_f64(text.split('_').next()?.trim().parse().ok()?).ok()
        });
        let modified = reply
            .header("Last-Modified")
            .and_then(|text| httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok());
        timestamp.or(modified)?;
        let body = Some(Digest::of(&reply.body));
        Some(Mark { url: Some(self.url), body, timestamp, modified, older_since: None })
    }
}

impl Mark {
    fn is_older_than(&self, other: &Self) -> bool {
        let dates = self.timestamp.zip(other.timestamp).or(self.modified.zip(other.modified));
        dates.is_some_and(|(ours, theirs)| ours < theirs)
    }
}
