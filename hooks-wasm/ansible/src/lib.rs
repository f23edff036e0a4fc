//! The group `ansible`: runs the config as a playbook, with the inputs as extra variables.

use std::env;

use heatshield_hook::serde_json::Map;
use heatshield_hook::tool::{self, OutputFiles};
use heatshield_hook::{Deployment, Outputs, Result, Value, files, json};

heatshield_hook::hook!(apply);

fn apply(deployment: &Deployment) -> Result<Outputs> {
    if !tool::has_config(deployment) {
        return Ok(Outputs::new());
    }
    let mut ansible = tool::command("HEAT_ANSIBLE_CMD", "ansible-playbook");
    ansible.args(arguments(deployment)?);
    if let Some(plugins) = deployment.option::<Option<String>>("callback_plugins")? {
        ansible.env("ANSIBLE_CALLBACK_PLUGINS", plugins);
    }

    let outputs = OutputFiles::prepare(deployment)?;
    let file = |suffix: &str| deployment.config_dir.join(format!("{}_{suffix}", deployment.id));
    let (playbook, variables_file) = (file("playbook.yaml"), file("variables.json"));
    files::write(&playbook, tool::yaml_config(deployment), 0o600)?;
    files::write(&variables_file, json::spaced(&variables(deployment, &outputs)), 0o600)?;

    ansible.arg(playbook).arg("--extra-vars").arg(format!("@{}", variables_file.display()));
    let status = ansible.run()?;
    outputs.read()?.exit(status)
}

fn arguments(deployment: &Deployment) -> Result<Vec<String>> {
    let inventory = match deployment.option::<Option<String>>("inventory")? {
        Some(file) => Some(deployment.config_dir.join(file).display().to_string()),
        None => env::var("HEAT_ANSIBLE_INVENTORY").ok().filter(|hosts| !hosts.is_empty()),
    };
    let mut args = vec!["-i".into(), inventory.unwrap_or("localhost,".into())];
    for (option, flag, separator) in [
        ("modulepath", "--module-path", ":"),
        ("skip_tags", "--skip-tags", ","),
        ("tags", "--tags", ","),
    ] {
        let value = match deployment.option(option)? {
            Value::Array(items) => Vec::from_iter(items.iter().map(json::text)).join(separator),
            single => json::text(&single),
        };
        if !value.is_empty() {
            tool::argument(&format!("option `{option}`"), &value)?;
            args.extend([flag.into(), value]);
        }
    }
    Ok(args)
}

fn variables(deployment: &Deployment, outputs: &OutputFiles) -> Value {
    let mut variables = Map::new();
    variables.insert("heat_config_id".into(), deployment.id.as_str().into());
    variables.extend(deployment.inputs.clone());
    variables.insert("heat_outputs_path".into(), outputs.prefix().to_string_lossy().into());
    variables.into()
}
