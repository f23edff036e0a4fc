//! The group `puppet`: runs the config through `puppet apply`, with inputs as facts or hiera data.

use std::path::Path;

use heatshield_hook::process::{Command, Finished};
use heatshield_hook::tool::{self, OutputFiles};
use heatshield_hook::{Deployment, Outputs, Result, Value, files, json};
use serde::Deserialize;

heatshield_hook::hook!(apply);

/// With `--detailed-exitcodes`, puppet's word for "changed something, and all went well".
const CHANGED: i32 = 2;

#[derive(Deserialize)]
struct Options {
    enable_facter: Option<bool>,
    enable_hiera: Option<bool>,
    enable_debug: Option<bool>,
    enable_verbose: Option<bool>,
    modulepath: Option<String>,
    tags: Option<String>,
}

fn apply(deployment: &Deployment) -> Result<Outputs> {
    let options: Options = deployment.options()?;
    let outputs = OutputFiles::prepare(deployment)?;
    let manifest = deployment.config_dir.join(format!("{}.pp", deployment.id));
    files::write(&manifest, tool::without_bom(deployment.config_text()?), 0o700)?;

    let mut puppet = tool::command("HEAT_PUPPET_CMD", "puppet");
    puppet.args(arguments(&options)).arg(&manifest);
    if let Some(fqdn) = tool::fqdn() {
        puppet.env("FACTER_fqdn", fqdn);
    }
    if options.enable_facter.unwrap_or(true) {
        for (name, value) in &deployment.inputs {
            puppet.env(format!("FACTER_{name}"), json::text(value));
        }
    }
    if options.enable_hiera == Some(true) {
        pass_as_hiera(deployment, &mut puppet)?;
    }
    let finished = puppet.env("FACTER_heat_outputs_path", outputs.prefix()).tee()?;

    // A copy for operators who look there. The host has the log, so losing this fails nothing.
    let _ = tool::location("HEAT_PUPPET_LOGDIR").and_then(|dir| keep(deployment, &finished, &dir));
    outputs.read()?.exit(if finished.code == CHANGED { 0 } else { finished.code })
}

fn arguments(options: &Options) -> Vec<&str> {
    let mut args = vec!["apply", "--color", "false", "--detailed-exitcodes"];
    args.extend(["--logdest", "console"]);
    if let Some(modulepath) = &options.modulepath {
        args.extend(["--modulepath", modulepath]);
    }
    if let Some(tags) = &options.tags {
        args.extend(["--tags", tags]);
    }
    if options.enable_debug == Some(true) {
        args.extend(["--debug", "--logdest", "/var/log/puppet/heat-debug.log"]);
    }
    if options.enable_verbose == Some(true) {
        args.extend(["--verbose", "--logdest", "/var/log/puppet/heat-verbose.log"]);
    }
    args
}

fn pass_as_hiera(deployment: &Deployment, puppet: &mut Command) -> Result<()> {
    let name = tool::file_name("deployment name", &deployment.name)?;
    let datadir = tool::location("HEAT_PUPPET_HIERA_DATADIR")?;
    let data = json::spaced(&Value::Object(deployment.inputs.clone()));
    files::create_dir(&datadir, 0o700)?;
    files::write(datadir.join(format!("heat_config_{name}.json")), data, 0o600)?;
    puppet.env("FACTER_deploy_config_name", name);
    Ok(())
}

fn keep(deployment: &Deployment, finished: &Finished, dir: &Path) -> Result<()> {
    let time = json::text(&deployment.document()["creation_time"]).replace([':', 'T'], "-");
    for (stream, bytes) in [("stdout", &finished.stdout), ("stderr", &finished.stderr)] {
        let name = format!("{time}-{}-{stream}.log", deployment.id);
        files::write(dir.join(tool::file_name("log name", &name)?), bytes, 0o600)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_become_flags_in_the_order_of_heat_agents() {
        let deployment = Deployment::for_test()
            .with_option("enable_verbose", true)
            .with_option("tags", "a,b")
            .with_option("modulepath", "");
        assert_eq!(
            arguments(&deployment.options().unwrap()).join(" "),
            "apply --color false --detailed-exitcodes --logdest console --tags a,b \
             --verbose --logdest /var/log/puppet/heat-verbose.log"
        );
    }
}
