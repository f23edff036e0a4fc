use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::find_deployment::find_unfinished;
use super::setup_like_the_agent;
use crate::agent::status_socket;
use crate::delivery::{Origin, Pending, Verdict};
use crate::deploy::{Cancelled, Cancelling, Logged, Runner, Server};
use crate::journal::Journal;
use crate::model::DeploymentId;
use crate::paths::Paths;
use crate::{log, say};

const POLL: Duration = Duration::from_millis(20);

/// Stop a running deployment with its processes, or keep a queued or held one from running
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
    let (deployment, setup) = (find_unfinished(paths, &args.id)?, setup_like_the_agent(paths)?);
    let id = &deployment.id;
    if setup.journal.held_rerun(id).is_some() && setup.journal.state(id).has_ended() {
        let removed = setup.journal.claim(id).remove_hold();
        removed.with_context(|| format!("failed to remove the hold on {id}"))?;
        say!("Cancelled another run of {id}; its earlier result stands");
        return Ok(ExitCode::SUCCESS);
    }
    let mut cancelling = Cancelling::begin(&setup.journal, &deployment)?;
    ensure!(
        !is_run_by_older_pass(&setup.journal, id),
        "{id} was started by an older heatshield, which cannot cancel; to interrupt it, send \
         SIGTERM to the process in {}",
        paths.state("pass.pid").display()
    );
    let mut host =
        Server { setup: &setup, runner: &mut Runner::new(&setup), observer: &mut Logged };
    let was_held = setup.journal.is_held(&deployment);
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
        Cancelled::BeforeItsReboot => {
            say!(
                "Cancelled {id}; call off the reboot that it asked for, as the next deployment now runs"
            )
        }
    }
    // If the pass has sent the result already, this finds that out and sends nothing.
    setup.delivery().push(Pending::new(&deployment, Origin::JustEnded), Duration::ZERO);
    let complain = |text: String| log::report("heatshield", &anyhow!(text));
    for (_, verdict) in setup.finish_delivery(Duration::ZERO) {
        match verdict {
            Verdict::Later(delay) => {
                complain(format!("Heat has not taken the result yet: {}", delay.cause))
            }
            Verdict::Never(cause) => complain(format!("Heat refused the result: {cause}")),
            Verdict::Stale => say!("Heat no longer lists it, so no result is sent"),
            Verdict::Delivered => {}
        }
    }
    if was_held {
        status_socket::wake(paths);
    }
    Ok(ExitCode::SUCCESS)
}

/// A pass of this version would soon either claim some deployment or end.
fn is_run_by_older_pass(journal: &Journal, id: &DeploymentId) -> bool {
    (0..100).all(|_| journal.may_be_run_by_older_pass(id).then(|| sleep(POLL)).is_some())
}
