//! The group `apply-config`: renders the image's templates between two other deployments.

use heatshield_hook::{Deployment, Outputs, Result, tool};

heatshield_hook::hook!(apply);

fn apply(_: &Deployment) -> Result<Outputs> {
    Outputs::new().exit(tool::command("HEAT_APPLY_CONFIG_CMD", "os-apply-config").run()?)
}
