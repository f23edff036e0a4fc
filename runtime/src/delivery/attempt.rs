//! One attempt to get one result to Heat, and what the journal makes of it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Clock, Heat, Listing};
use crate::http::{self, Kind};
use crate::journal::{Claim, Journal, Marker, State};
use crate::model::{Deployment, Entry, Outcome};
use crate::mutex::locked;
use crate::signal::{self, Target};

/// A later time in a marker comes from a clock that has since been set back.
const LONGEST_DELAY: Duration = Duration::from_secs(3600);
/// A refusal that is in doubt is final once it has lasted this long, which is Heat's default timeout
/// for a stack, and for this many attempts, since a server may be off or its clock may jump.
const DOUBT_LASTS: Duration = Duration::from_secs(3600);
const DOUBT_ATTEMPTS: u32 = 10;
const LOST: &str = "the deployment's own result could not be stored, or has been damaged since; \
    look for a full disk. If its hook ran, `heatshield logs` on the server may show how that went";

/// A result that is to be sent.
#[derive(Clone)]
pub struct Pending {
    pub entry: Entry,
    /// The result itself, if the journal could not take it.
    pub unstored: Option<Arc<Unstored>>,
    pub origin: Origin,
    /// The first server that it goes to.
    pub(super) server: Option<url::Origin>,
    /// How long its first attempt must wait.
    pub(super) delay: Duration,
}

/// A result that only this process has. The claim stays with it, since another process would take
/// the result for lost, and tell Heat so.
pub struct Unstored {
    pub outcome: Outcome,
    claim: Mutex<Claim>,
}

/// How a result came to be sent, which decides how much is checked first.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// This process has just ended the deployment.
    JustEnded,
    /// An earlier attempt left it in the journal.
    LeftOver,
    /// A person asked for it, so it goes whatever Heat answered last time.
    Retry,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Heat has the result, or does not wait for one.
    Delivered,
    /// Heat has moved on, so the result stays here.
    Stale,
    Later(Delay),
    Never(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Delay {
    pub cause: String,
    pub timed_out: bool,
    /// The pause that the server asked for.
    pub at_least: Duration,
    /// The cause is a refusal that may or may not pass.
    pub is_in_doubt: bool,
}

/// All that attempts share.
pub struct Attempt {
    pub journal: Journal,
    pub heat: Arc<dyn Heat>,
    /// Absent, the list in hand is all that there is to go by.
    pub listing: Option<Arc<Listing>>,
    pub clock: Arc<dyn Clock>,
}

impl Pending {
    pub fn new(deployment: &Deployment, origin: Origin) -> Self {
        let targets = Target::all(deployment).unwrap_or_default();
        let server = targets.first().map(|target| target.url().origin());
        let delay = signal::delay(deployment);
        Self { entry: deployment.into(), unstored: None, origin, server, delay }
    }

    pub fn with_unstored(self, outcome: Outcome, claim: Claim) -> Self {
        Self { unstored: Some(Unstored { outcome, claim: claim.into() }.into()), ..self }
    }
}

impl Attempt {
    pub fn make(&self, pending: &Pending) -> Verdict {
        let id = &pending.entry.id;
        if let Some(unstored) = &pending.unstored {
            return self.make_with(&locked(&unstored.claim), pending);
        }
        match self.journal.try_claim(id) {
            Some(claim) => self.make_with(&claim, pending),
            // With a stored result, the claim is held only for another process's attempt.
            None if matches!(self.journal.result(id), Ok(Some(_))) => {
                self.make_with(&self.journal.claim(id), pending)
            }
            None => Verdict::later("another process is running it or has its result".into()),
        }
    }

    fn make_with(&self, claim: &Claim, pending: &Pending) -> Verdict {
        let deployment = pending.entry.open();
        let verdict = match (claim.state(), &pending.unstored) {
            (State::Unknown(cause), _) => return Verdict::later(cause),
            (State::Unsent(marker), _) => match self.held_back(&marker, pending.origin) {
                Some(verdict) => return verdict,
                None => match claim.flush() {
                    Ok(()) => self.send(pending, &deployment),
                    Err(error) => Verdict::later(format!("{error:#}")),
                },
            },
            // The journal took nothing of this result, but it does know that the hook has run.
            (State::Interrupted(_), Some(_)) => self.send(pending, &deployment),
            // Another process has sent it meanwhile.
            _ => return Verdict::Delivered,
        };
        let verdict = self.within_doubt(claim, verdict);
        self.record(claim, pending, &deployment, &verdict);
        verdict
    }

    /// Counts the refusals in a row that are in doubt, and gives up when they have lasted.
    fn within_doubt(&self, claim: &Claim, mut verdict: Verdict) -> Verdict {
        let now = self.clock.wall();
        claim.note_attempt(|marker| {
            let count = std::mem::take(&mut marker.refusals).saturating_add(1);
            let since = marker.refused_since.take().map_or(now, |since| since.min(now));
            let Verdict::Later(Delay { cause, is_in_doubt: true, .. }) = &verdict else { return };
            if count >= DOUBT_ATTEMPTS
                && now.duration_since(since).is_ok_and(|it| it >= DOUBT_LASTS)
            {
                verdict = Verdict::Never(format!("for an hour, {cause}"));
            } else {
                (marker.refusals, marker.refused_since) = (count, Some(since));
            }
        });
        verdict
    }

    /// What Heat said to an earlier attempt holds for every process.
    fn held_back(&self, marker: &Marker, origin: Origin) -> Option<Verdict> {
        let cause = marker.error.clone().filter(|_| origin != Origin::Retry)?;
        if marker.undeliverable {
            return Some(Verdict::Never(cause));
        }
        let at_least = marker.retry_at?.duration_since(self.clock.wall()).ok()?;
        (at_least < LONGEST_DELAY).then_some(Verdict::Later(Delay {
            cause,
            at_least,
            ..Delay::default()
        }))
    }

    fn send(&self, pending: &Pending, deployment: &Deployment) -> Verdict {
        if !self.heat.awaits(deployment) {
            return Verdict::Delivered;
        }
        let own = pending.unstored.as_ref().map(|own| Ok(Some(own.outcome.clone())));
        let outcome = match own.unwrap_or_else(|| self.journal.result(&deployment.id)) {
            Ok(outcome) => outcome.unwrap_or_else(|| Outcome::failure(deployment, LOST)),
            Err(error) => return Verdict::later(format!("{error:#}")),
        };
        let listing = self.listing.as_ref();
        match listing.map(|listing| listing.wants_result(&deployment.id, pending.origin)) {
            None | Some(Ok(true)) => self.heat.signal(deployment, &outcome).into(),
            Some(Ok(false)) => Verdict::Stale,
            Some(Err(error)) => Verdict::Later(Delay {
                cause: format!("cannot tell whether Heat still wants the result: {error}"),
                ..Delay::from(error)
            }),
        }
    }

    fn record(&self, claim: &Claim, pending: &Pending, deployment: &Deployment, verdict: &Verdict) {
        let (id, unstored) = (&deployment.id, pending.unstored.as_deref());
        let is_news = |cause: &str, undeliverable: bool, pause: Duration| {
            claim.note_attempt(|marker| {
                (marker.error, marker.undeliverable) = (Some(cause.into()), undeliverable);
                marker.retry_at = (!pause.is_zero()).then(|| self.clock.wall() + pause);
            })
        };
        match verdict {
            Verdict::Delivered => {
                let _ = match unstored.map(|own| own.outcome.failure_reason(deployment)) {
                    None => claim.settle(),
                    Some(None) => claim.settle_unstored_success(),
                    // With no trace of a result, `status` would call the deployment complete.
                    Some(Some(_)) if !matches!(claim.state(), State::Unsent(_)) => Ok(()),
                    Some(Some(_)) => claim.settle(),
                };
            }
            Verdict::Stale
                if is_news("Heat no longer lists this deployment", false, Duration::ZERO) =>
            {
                tracing::warn!(deployment = %id, "not signalled: Heat no longer lists it");
            }
            Verdict::Later(delay) if is_news(&delay.cause, false, delay.at_least) => {
                tracing::warn!(deployment = %id, "not signalled yet: {}", delay.cause);
            }
            Verdict::Never(cause) if is_news(cause, true, Duration::ZERO) => {
                tracing::error!(deployment = %id, "the result is undeliverable: {cause}");
            }
            _ => {}
        }
    }
}

impl Verdict {
    pub fn later(cause: String) -> Self {
        Self::Later(Delay { cause, ..Delay::default() })
    }

    /// Why Heat does not have the result, if it does not.
    pub fn cause(&self) -> Option<&str> {
        match self {
            Self::Delivered => None,
            Self::Stale => Some("Heat no longer lists it, and would take it for a newer one's"),
            Self::Later(Delay { cause, .. }) | Self::Never(cause) => Some(cause),
        }
    }
}

impl From<http::Result<()>> for Verdict {
    fn from(sent: http::Result<()>) -> Self {
        match sent {
            Ok(()) => Self::Delivered,
            Err(error) if error.is_transient() => Self::Later(error.into()),
            Err(error) => Self::Never(error.message),
        }
    }
}

impl From<http::Error> for Delay {
    fn from(error: http::Error) -> Self {
        let (timed_out, at_least) =
            (error.kind == Kind::Timeout, error.retry_after.unwrap_or_default());
        Self { cause: error.message, timed_out, at_least, is_in_doubt: error.is_in_doubt }
    }
}
