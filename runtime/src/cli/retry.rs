use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};

use super::{apply, pick};
use crate::agent::presence;
use crate::deploy::{Delivery, Handover, Setup};
use crate::journal::{Journal, State};
use crate::paths::Paths;
use crate::{log, say};

/// Send a deployment's result again if Heat has not taken it; otherwise run it again
///
/// Heat ignores the result of a deployment that is no longer in progress.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield retry d646489d")]
pub struct Args {
    /// An id, its start, or a name
    id: String,

    /// Run it again even if its result is undelivered
    #[arg(long)]
    rerun: bool,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let deployment = pick::deployment(paths, &args.id)?;
    let (journal, id) = (Journal::new(paths), deployment.id.clone());
    let handover = Handover { arguments: presence::ask(paths).arguments, ..Handover::default() };
    let setup = Setup::under(paths, Some(handover));
    if let Some(error) = &setup.policy_error {
        bail!("{error}");
    }

    let state = journal.state(&id);
    ensure!(
        state != State::Started || !journal.pass_is_running(),
        "{id} is running; see `heatshield logs -f {id}`"
    );
    if args.rerun || !matches!(state, State::Unsent(_)) {
        ensure!(
            deployment.document.is_object(),
            "the record of {id} is empty, and Heat no longer lists it"
        );
        // One that is only queued may have run by the time that we get the lock.
        let force = state != State::New;
        return apply::run_now(&setup, &Default::default(), &[deployment], force, false);
    }
    let cause = match setup.courier().deliver(&deployment, None, false) {
        Delivery::Done => {
            say!("Heat took the result of {id}");
            return Ok(ExitCode::SUCCESS);
        }
        Delivery::Stale => "Heat no longer lists it, and would take it for a newer one's".into(),
        Delivery::Later { cause, .. } | Delivery::Never(cause) => cause,
    };
    log::report("heatshield", &anyhow!("the result of {id} is still undelivered: {cause}"));
    Ok(ExitCode::FAILURE)
}
