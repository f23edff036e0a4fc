use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

use super::{apply, find_deployment, setup_like_the_agent};
use crate::delivery::{Origin, Pending};
use crate::deploy::Again;
use crate::journal::{HeldBy, State};
use crate::model::Entry;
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
    let (deployment, mut setup) = (find_deployment(paths, &args.id)?, setup_like_the_agent(paths)?);
    (setup.ignores_withdrawals, setup.held_by) = (true, HeldBy::Person);
    if let Some(error) = &setup.policy_error {
        bail!("{error}");
    }
    let id = &deployment.id;
    let again = match setup.journal.state(id) {
        State::Unknown(cause) => bail!(cause),
        State::Running => bail!("{id} is running; see `heatshield logs -f {id}`, or cancel it"),
        State::Unsent(_) if !args.rerun => {
            setup.delivery().push(Pending::new(&deployment, Origin::Retry), Duration::ZERO);
            let undelivered = setup.finish_delivery(Duration::ZERO);
            let Some(cause) = undelivered.first().and_then(|(_, verdict)| verdict.cause()) else {
                say!("Heat took the result of {id}");
                return Ok(ExitCode::SUCCESS);
            };
            log::report("heatshield", &anyhow!("the result of {id} is still undelivered: {cause}"));
            return Ok(ExitCode::FAILURE);
        }
        // One that is only queued may have run by the time that we get the lock.
        State::New => Again::No,
        _ => Again::Yes,
    };
    ensure!(
        deployment.document.is_object(),
        "the record of {id} is empty, and Heat no longer lists it"
    );
    apply::run_now(&setup, Entry::from(&deployment), again)
}
