use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use super::{find_deployment, setup_like_the_agent};
use crate::delivery::{Origin, Pending};
use crate::deploy::{Cancelled, Cancelling, Logged, Runner, Server};
use crate::journal::{Journal, State};
use crate::model::DeploymentId;
use crate::paths::Paths;
use crate::{log, say};

const POLL: Duration = Duration::from_millis(20);

/// Stop a running deployment with its processes, or keep a queued one from running
///
/// Heat gets a failure that says so, and the next deployment runs. Exits 0 once the deployment is
/// over, or 2, with nothing changed, if it is unknown or has finished.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield cancel d646489d")]
pub struct Args {
    /// An id, its start, or a name
    id: String,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let (deployment, setup) = (find_deployment(paths, &args.id)?, setup_like_the_agent(paths));
    let id = &deployment.id;
    let mut cancelling = Cancelling::begin(&setup.journal, &deployment)?;
    ensure!(
        !is_run_by_older_pass(&setup.journal, id),
        "{id} was started by an older heatshield, which cannot cancel; to interrupt it, send \
         SIGTERM to the process in {}",
        paths.state("pass.pid").display()
    );
    let mut host =
        Server { setup: &setup, runner: &mut Runner::new(&setup), observer: &mut Logged };
    let cancelled = loop {
        match cancelling.poll(&mut host)? {
            Some(cancelled) => break cancelled,
            None => sleep(POLL),
        }
    };
    drop(cancelling);
    match cancelled {
        Cancelled::BeforeItBegan => say!("Cancelled {id}; it did not run"),
        Cancelled::AfterItBegan => {
            say!("Cancelled {id}; `heatshield logs {id}` shows how far it got")
        }
    }
    // If the pass has sent the result already, this finds that out and sends nothing.
    setup.delivery().push(Pending::new(&deployment, Origin::JustEnded), Duration::ZERO);
    for (_, verdict) in setup.finish_delivery(Duration::ZERO) {
        let cause = verdict.cause().unwrap_or_default();
        log::report("heatshield", &anyhow!("Heat has not taken the result yet: {cause}"));
    }
    Ok(ExitCode::SUCCESS)
}

/// A pass from before an upgrade holds no claim, so the deployment that it runs looks interrupted.
/// A pass of this version soon either claims some deployment or ends.
fn is_run_by_older_pass(journal: &Journal, id: &DeploymentId) -> bool {
    (0..100).all(|_| {
        let is_unclaimed = matches!(journal.state(id), State::Interrupted(marker) if marker.trace.is_none())
            && journal.pass_is_running()
            && !journal.unfinished().iter().any(|other| journal.is_claimed(other));
        is_unclaimed.then(|| sleep(POLL)).is_some()
    })
}
