//! What must be so before the agent polls, runs or sends anything: cloud-init has finished, and the
//! state on the disk is this server's.

use super::{Agent, cloud_init};
use crate::collect::{Collector, Stamp};
use crate::instance;
use crate::settings::Settings;

pub enum Admission {
    /// Nothing has been looked at yet.
    Pending,
    CloudInit(cloud_init::Wait),
    /// Why the agent must not act.
    Refused(String),
    /// It holds for as long as the files of the server's identity look like this.
    Granted(Vec<Option<Stamp>>),
}

/// What to do if cloud-init has not finished when the agent first looks.
#[derive(Clone, Copy)]
pub enum CloudInit {
    Await,
    Ignore,
}

impl Admission {
    pub fn is_granted(&self) -> bool {
        matches!(self, Self::Granted(_))
    }

    pub fn awaits_cloud_init(&self) -> bool {
        matches!(self, Self::CloudInit(_))
    }

    /// Call it when the settings have changed, so that the record has them before the next poll.
    pub fn look_again(&mut self) {
        if let Self::Granted(stamps) = self {
            stamps.clear();
        }
    }

    pub fn refusal(&self) -> Option<&String> {
        if let Self::Refused(cause) = self { Some(cause) } else { None }
    }
}

impl Agent {
    /// Call it before each poll. Returns whether the agent may go on.
    pub(super) fn admit(&mut self, cloud_init: CloudInit) -> bool {
        match &self.admission {
            Admission::Pending => {
                let limit = self.settings.cloud_init_timeout;
                if let CloudInit::Await = cloud_init
                    && let Some(wait) = cloud_init::Wait::begin(&self.paths, limit)
                {
                    self.admission = Admission::CloudInit(wait);
                    return false;
                }
            }
            Admission::CloudInit(wait) if !wait.is_over() => return false,
            Admission::Granted(then) if *then == instance::stamps(&self.paths, &self.settings) => {
                return true;
            }
            // Whoever changed the identity may have changed the settings too.
            _ => _ = self.reload(),
        }
        // Taken first, so that a change during the check prompts another.
        let mut stamps = instance::stamps(&self.paths, &self.settings);
        let taken = instance::take_over(&self.paths, &self.handover.arguments, &self.settings);
        match taken.and_then(|is_new| if is_new { self.start_afresh() } else { Ok(()) }) {
            Ok(()) => {
                // The first is of the record, which the check itself may have written.
                stamps[0] = instance::stamps(&self.paths, &self.settings)[0];
                self.admission = Admission::Granted(stamps);
            }
            Err(error) => self.admission = Admission::Refused(format!("{error:#}")),
        }
        self.admission.is_granted()
    }

    /// Forgets all that is in memory of the earlier server.
    fn start_afresh(&mut self) -> anyhow::Result<()> {
        (self.handover.arguments.unwritten, self.unwritten) = (None, None);
        self.settings = Settings::load(&self.paths, &self.handover.arguments)?;
        self.collector = Collector::new(&self.paths, &self.settings, self.handover.always_merge);
        (self.keys, self.handover.files) = (Vec::new(), Vec::new());
        (self.handover.decisions, self.handover.reached_heat) = (None, None);
        (self.held, self.failure, self.check_journal) = (None, None, true);
        Ok(())
    }
}
