//! The group `chef`: the config is a run list for `chef-client` in local mode.

use std::path::Path;

use heatshield_hook::process::Command;
use heatshield_hook::tool::{self, OutputFiles};
use heatshield_hook::{Context, Deployment, Error, Outputs, Result, Value, files, json};

heatshield_hook::hook!(apply);

/// Every product of Chef's exits so while its licence is not accepted.
const LICENCE_NOT_ACCEPTED: i32 = 172;
const HOW_TO_ACCEPT: &str = "chef-client exited 172, which means that nobody has accepted Chef's \
    licence on this server. If its owner agrees to https://www.chef.io/end-user-license-agreement/, \
    they can add `Environment=CHEF_LICENSE=accept` under [Service] with `systemctl edit \
    heatshield`, restart the agent and deploy again";

/// The inputs that do not become attributes of the node.
const NOT_ATTRIBUTES: [&str; 8] = [
    "environment",
    "deploy_server_id",
    "deploy_action",
    "deploy_stack_id",
    "deploy_resource_name",
    "deploy_signal_transport",
    "deploy_signal_id",
    "deploy_signal_verb",
];

fn apply(deployment: &Deployment) -> Result<Outputs> {
    let attributes = attributes(deployment)?;
    let outputs = OutputFiles::prepare(deployment)?;
    let dir = &deployment.config_dir;
    let kitchen_path: Option<String> = deployment.option("kitchen_path")?;
    let kitchen = dir.join(kitchen_path.as_deref().unwrap_or("kitchen"));
    if let Some(repository) = deployment.option::<Option<String>>("kitchen")? {
        let repository = tool::argument("option `kitchen`", repository.trim())?;
        if deployment.action == "UPDATE" {
            remove_clone(&kitchen)?;
        }
        quietly(Command::new("git").args(["clone", repository]).arg(&kitchen))?;
    }

    let fqdn = tool::fqdn()
        .context("`hostname -f` gives no name for chef's node; add this host to /etc/hosts")?;
    let (nodes, client_rb) = (dir.join("node"), dir.join("client.rb"));
    let node = nodes.join(format!("{}.json", tool::file_name("host name", &fqdn)?));
    files::create_dir(&nodes, 0o700)?;
    files::write(&node, json::indented(&attributes, 4), 0o600)?;
    files::write(&client_rb, settings(&kitchen, deployment.input("environment")?, &nodes), 0o600)?;

    let mut chef = Command::new("chef-client");
    chef.args(["-z", "--config"]).arg(client_rb).arg("-j").arg(node);
    let status = chef.env("heat_outputs_path", outputs.prefix()).run()?;
    let outputs = outputs.read()?;
    if status == LICENCE_NOT_ACCEPTED {
        return Err(Error::new(HOW_TO_ACCEPT).with_status(status).with_outputs(outputs));
    }
    outputs.exit(status)
}

fn attributes(deployment: &Deployment) -> Result<Value> {
    let run_list = tool::json_config(deployment)
        .context(r#"expected a run list such as ["recipe[apache]"]"#)?;
    let mut attributes = deployment.inputs.clone();
    attributes.retain(|name, _| !NOT_ATTRIBUTES.contains(&name.as_str()));
    attributes.insert("run_list".into(), run_list);
    Ok(attributes.into())
}

/// Removes nothing but a clone, so that a mistaken `kitchen_path` costs no data. Programs do the
/// work, because the path may lie outside the hook's own directories.
fn remove_clone(kitchen: &Path) -> Result<()> {
    if Command::new("test").arg("-d").arg(kitchen.join(".git")).run()? == 0 {
        quietly(Command::new("rm").arg("-rf").arg(kitchen))?;
    }
    Ok(())
}

/// Runs a step whose output is the result only if it fails.
fn quietly(command: &Command) -> Result<()> {
    let finished = command.capture()?;
    if finished.code == 0 {
        return Ok(());
    }
    print!("{}", finished.stdout_text());
    eprint!("{}", finished.stderr_text());
    Err(Error::exit(finished.code))
}

/// The text of `client.rb`.
fn settings(kitchen: &Path, environment: Option<String>, nodes: &Path) -> String {
    let path = |path: &Path| Some(path.display().to_string());
    let mut text =
        "log_level :debug\nlog_location STDOUT\nlocal_mode true\nchef_zero.enabled true".to_owned();
    for (name, value) in [
        ("cookbook_path", path(&kitchen.join("cookbooks"))),
        ("role_path", path(&kitchen.join("roles"))),
        ("environment_path", path(&kitchen.join("environments"))),
        ("environment", environment),
        ("node_path", path(nodes)),
    ] {
        // The file is Ruby, in whose single quotes only these two characters are special.
        if let Some(value) = value {
            text += &format!("\n{name} '{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
        }
    }
    text
}
