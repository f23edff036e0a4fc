use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::find_deployment::find_unfinished;
use super::setup_like_the_agent;
use crate::agent::status_socket;
use crate::deploy::advance::Host;
use crate::deploy::{self, Logged, Runner, Server};
use crate::journal::HeldBy;
use crate::model::Digest;
use crate::paths::Paths;
use crate::say;

/// Let a deployment run that policy holds for approval
///
/// The approval is for the deployment as it is now, and for one run. Exits 0 once it is stored, or
/// 2, with nothing changed, if the deployment is not held, or Heat has replaced or withdrawn it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  heatshield approve d646489d")]
pub struct Args {
    /// An id, its start, or a name
    id: String,

    /// Refuse unless the deployment still has this digest, as `status` showed it
    #[arg(long, value_name = "SHA256")]
    digest: Option<Digest>,
}

pub fn run(paths: &Paths, args: Args) -> Result<ExitCode> {
    let (deployment, setup) = (find_unfinished(paths, &args.id)?, setup_like_the_agent(paths)?);
    let (id, digest) = (&deployment.id, deployment.digest());
    let host = Server { setup: &setup, runner: &mut Runner::new(&setup), observer: &mut Logged };
    // Asking Heat renews the cached list, which may then have other content under this id.
    let is_current =
        host.is_withdrawn(id) || find_unfinished(paths, id.as_str())?.digest() == digest;
    ensure!(
        is_current && args.digest.is_none_or(|wanted| wanted == digest),
        "{id} has changed; look at it again, and approve what `heatshield status` shows as held"
    );
    let held_by = deploy::approve(&setup.journal, &host, &deployment)?;
    setup.journal.log(id).note(&format!("approved with the digest {digest}"));
    let has_agent = status_socket::wake(paths);
    match held_by {
        HeldBy::Person => {
            say!("Approved {id}; to run it, repeat the `apply` or `retry` that held it")
        }
        HeldBy::Refresh if has_agent => say!("Approved {id}; `heatshield logs -f {id}` follows it"),
        HeldBy::Refresh => say!(
            "Approved {id}; the next pass runs it. No agent is running, so start \
             heatshield.service, or run `heatshield agent --once`"
        ),
    }
    Ok(ExitCode::SUCCESS)
}
