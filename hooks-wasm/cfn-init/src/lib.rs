//! The group `cfn-init`: leaves the config where cfn-init finds its cached metadata, and runs it.

use heatshield_hook::serde_json::json;
use heatshield_hook::{Deployment, Outputs, Result, bail, files, json, tool};

heatshield_hook::hook!(apply);

fn apply(deployment: &Deployment) -> Result<Outputs> {
    let config = tool::json_config(deployment)?;
    if !config.is_object() {
        bail!("the config must be an object: the value of AWS::CloudFormation::Init");
    }
    let metadata = json::spaced(&json!({"AWS::CloudFormation::Init": config}));
    let dir = tool::location("HEAT_CFN_INIT_LAST_METADATA_DIR")?;
    files::create_dir(&dir, 0o700)?;
    files::write(dir.join("last_metadata"), metadata, 0o700)?;
    Outputs::new().exit(tool::command("HEAT_CFN_INIT_CMD", "cfn-init").run()?)
}
