//! The group `docker-cmd`: the config maps container names to what `docker run` or `exec` needs.

mod plan;
mod prune;

use heatshield_hook::process::Command;
use heatshield_hook::{Deployment, Error, Outputs, Result, bail, json, tool};

use plan::{Action, Step};

heatshield_hook::hook!(apply, prune::prune);

/// The label by which `prune` knows our containers.
const MANAGED: &str = "managed_by=docker-cmd";
const NAME_ATTEMPTS: usize = 16;

fn apply(deployment: &Deployment) -> Result<Outputs> {
    if deployment.action == "DELETE" || !tool::has_config(deployment) {
        return Ok(Outputs::new());
    }
    let mut verdict = Ok(Outputs::new());
    let (mut stdout, mut stderr) = (Joiner::default(), Joiner::default());
    for step in plan::steps(&deployment.config)? {
        let finished = command(&step, deployment)?.capture()?;
        print!("{}", stdout.next(finished.stdout_text()));
        eprint!("{}", stderr.next(finished.stderr_text()));
        if !step.exit_codes.contains(&finished.code) {
            verdict = Err(match finished.code {
                0 => Error::new(format!("{:?} exited 0, which its `exit_codes` lack", step.name)),
                code => Error::exit(code),
            });
        }
    }
    verdict
}

fn command(step: &Step, deployment: &Deployment) -> Result<Command> {
    let mut command = docker();
    match &step.action {
        Action::Run { image } => {
            command.args(["run", "--name", &free_name(step, image)?]);
            for label in labels(&step.name, deployment) {
                command.args(["--label", &label]);
            }
            command.args(&step.flags).arg(image)
        }
        Action::Exec { container } => {
            command.arg("exec").args(&step.flags).arg(actual_name(container, &deployment.id)?)
        }
    };
    command.args(&step.command);
    Ok(command)
}

fn labels(name: &str, deployment: &Deployment) -> [String; 5] {
    let input = |name: &str| {
        format!("{name}={}", deployment.inputs.get(name).map_or("None".into(), json::text))
    };
    [
        input("deploy_stack_id"),
        input("deploy_resource_name"),
        format!("config_id={}", deployment.id),
        format!("container_name={name}"),
        MANAGED.into(),
    ]
}

/// The step's name, or a stand-in while an older container has that. `prune` renames it later.
fn free_name(step: &Step, image: &str) -> Result<String> {
    let wanted = &step.name;
    // A plain `inspect`, as the Python hook runs it, also finds images, volumes and networks.
    let is_ambiguous =
        image.contains(wanted) || step.flags.iter().any(|flag| flag.contains(wanted));
    let mut name = wanted.clone();
    for _ in 0..NAME_ATTEMPTS {
        if !exists(&[], &name)? || is_ambiguous && !exists(&["--type", "container"], &name)? {
            return Ok(name);
        }
        let suffix: String = std::iter::repeat_with(fastrand::alphanumeric).take(8).collect();
        name = format!("{wanted}-{}", suffix.to_ascii_lowercase());
    }
    bail!("`docker inspect` says that {NAME_ATTEMPTS} names for {wanted:?} are all taken")
}

fn exists(options: &[&str], name: &str) -> Result<bool> {
    let found =
        docker().arg("inspect").args(options).args(["--format", "exists", name]).capture()?;
    Ok(found.code == 0 && !found.stdout.is_empty())
}

/// The name under which this deployment started a container, if it did.
fn actual_name(wanted: &str, id: &str) -> Result<String> {
    let mut ps = docker();
    ps.args(["ps", "-a", "--filter", &format!("label=container_name={wanted}")]);
    ps.args(["--filter", &format!("label=config_id={id}"), "--format", "{{.Names}}"]);
    let found = ps.capture()?;
    let names = found.stdout_text();
    Ok(names.split_whitespace().next().filter(|_| found.code == 0).unwrap_or(wanted).into())
}

fn docker() -> Command {
    tool::command("HEAT_DOCKER_CMD", "docker")
}

/// Puts a newline between the pieces of one stream that are not empty.
#[derive(Default)]
struct Joiner {
    started: bool,
}

impl Joiner {
    fn next(&mut self, piece: String) -> String {
        let follows = !piece.is_empty() && std::mem::replace(&mut self.started, true);
        if follows { format!("\n{piece}") } else { piece }
    }
}
