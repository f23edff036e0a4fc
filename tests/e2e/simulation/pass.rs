//! A simulated pass's loop over its list. Tenants' deployments go through the real schedule, each
//! in a thread of its own, while the pass goes on with the operator's.

use std::sync::Mutex;
use std::thread::{self, Scope};
use std::time::Duration;

use heatshield::deploy::advance::{Advance, Flow};
use heatshield::deploy::parallel::Schedule;
use heatshield::deploy::step::Occasion;
use heatshield::model::{Deployment, DeploymentId, Entry};

use super::process::Process;

/// What a pass's threads share.
#[derive(Default)]
struct Progress {
    schedule: Schedule,
    held: Option<DeploymentId>,
}

impl<'a> Process<'a> {
    /// Asks Heat, and goes down whatever list the cache then has. Returns one that it held.
    pub fn pass(&mut self, occasion: Occasion) -> Option<DeploymentId> {
        self.check_clean_up();
        let list = self.shared.world().cached.clone().unwrap_or_default();
        self.journal.restock_reserve();
        let (shared, progress) = (self.shared, Mutex::default());
        thread::scope(|scope| shared.lead(|| self.go_down(&list, occasion, &progress, scope)));
        self.send_for(Duration::from_secs(self.shared.roll(20).into()));
        progress.into_inner().unwrap().held
    }

    fn go_down<'scope>(
        &mut self,
        list: &[Entry],
        occasion: Occasion,
        progress: &'scope Mutex<Progress>,
        scope: &'scope Scope<'scope, '_>,
    ) where
        'a: 'scope,
    {
        for entry in list {
            if occasion == Occasion::Turn && self.shared.world().facts(&entry.id).is_tenant {
                progress.lock().unwrap().schedule.push(entry.clone());
                self.start_ready(progress, scope);
                continue;
            }
            let flow = self.advance(&entry.open(), occasion, progress);
            if flow != Flow::Finished && occasion == Occasion::Turn {
                break;
            }
        }
    }

    fn start_ready<'scope>(
        &self,
        progress: &'scope Mutex<Progress>,
        scope: &'scope Scope<'scope, '_>,
    ) where
        'a: 'scope,
    {
        let slots = self.shared.world().slots;
        while let Some(entry) = progress.lock().unwrap().schedule.start(slots) {
            let mut thread = self.thread();
            self.shared.spawn(scope, move || {
                let flow = thread.advance(&entry.open(), Occasion::Turn, progress);
                progress.lock().unwrap().schedule.end(&entry, flow);
                thread.start_ready(progress, scope);
            });
        }
    }

    fn advance(
        &mut self,
        deployment: &Deployment,
        occasion: Occasion,
        progress: &Mutex<Progress>,
    ) -> Flow {
        let refresh = (occasion != Occasion::Turn).then(|| Err("the refresh failed".into()));
        let journal = self.journal;
        let flow = Advance { journal, host: self, deployment, occasion, refresh }.go();
        self.send_for(Duration::ZERO);
        if flow == Flow::Held {
            progress.lock().unwrap().held = Some(deployment.id.clone());
        }
        flow
    }
}
