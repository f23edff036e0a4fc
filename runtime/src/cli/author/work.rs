//! The deployment that `hook run` gives a hook: a recorded or an empty one, changed by flags.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::files;
use crate::model::{Deployment, Group, Kind, Raw, document};

type Pair = (String, Value);

#[derive(clap::Args)]
#[command(next_help_heading = "The deployment")]
pub struct Work {
    /// Start from a recorded one, such as a server's deployed/ID.json; JSON or YAML
    #[arg(long, value_name = "FILE")]
    deployment: Option<PathBuf>,

    /// Set an input to text
    #[arg(long, value_name = "NAME=TEXT", value_parser = text_pair)]
    input: Vec<Pair>,

    /// Set an input to any value
    #[arg(long, value_name = "NAME=JSON", value_parser = json_pair)]
    input_json: Vec<Pair>,

    /// Set an option to text
    #[arg(long, value_name = "NAME=TEXT", value_parser = text_pair)]
    option: Vec<Pair>,

    /// Set an option to any value
    #[arg(long, value_name = "NAME=JSON", value_parser = json_pair)]
    option_json: Vec<Pair>,

    /// Set the config to text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    config: Option<String>,

    /// Set the config to the value in a .json, .yaml or .yml file, or to the text of any other
    #[arg(long, value_name = "FILE", conflicts_with = "config")]
    config_file: Option<PathBuf>,

    /// Declare an output, for a hook that looks at what the template asks for
    #[arg(long, value_name = "NAME")]
    output: Vec<String>,

    /// Set the action [default: CREATE]
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = ["CREATE", "UPDATE", "DELETE", "SUSPEND", "RESUME"])]
    action: Option<String>,

    /// Set the group, whose table in policy applies [default: the hook's name]
    #[arg(long)]
    group: Option<Group>,
}

fn text_pair(text: &str) -> Result<Pair> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    let (name, value) = pair.context("expected a name, `=` and a value, such as name=world")?;
    Ok((name.into(), value.into()))
}

fn json_pair(text: &str) -> Result<Pair> {
    let (name, value) = text_pair(text)?;
    match serde_json::from_str(value.as_str().unwrap_or_default()) {
        Ok(value) => Ok((name, value)),
        Err(error) => bail!("the value is not JSON: {error}"),
    }
}

impl Work {
    /// The deployment of `--deployment`, with a software component still unwrapped.
    pub fn recorded(&self) -> Result<Option<Value>> {
        self.deployment.as_deref().map(read_one).transpose()
    }

    /// The deployment to run and its group. One made from nothing is named after the hook.
    pub fn deployment(self, recorded: Option<Value>, hook: &str) -> Result<(Deployment, Group)> {
        let mut document = recorded.unwrap_or_default();
        let defaults = json!({
            "id": uuid::Uuid::new_v4().to_string(),
            "name": hook,
            "group": hook,
            "config": "",
            "options": {},
            "inputs": [],
            "outputs": [],
        });
        for (key, default) in defaults.as_object().into_iter().flatten() {
            if document[key].is_null() {
                document[key] = default.clone();
            }
        }
        let is_made_up = self.deployment.is_none();
        let action = self.action.or(is_made_up.then(|| "CREATE".into()));
        let action = action.map(|action| ("deploy_action".into(), action.to_uppercase().into()));
        // The last input of a name wins.
        let inputs = action.into_iter().chain(self.input).chain(self.input_json);
        let inputs = inputs.map(|(name, value)| json!({"name": name, "value": value}));
        let outputs = self.output.into_iter().map(|name| json!({"name": name}));
        for (key, more) in [("inputs", Vec::from_iter(inputs)), ("outputs", outputs.collect())] {
            document[key].as_array_mut().into_iter().for_each(|list| list.extend(more.clone()));
        }
        if let Some(options) = document["options"].as_object_mut() {
            options.extend(self.option.into_iter().chain(self.option_json));
        }

        // Unwrapped first, so that these two replace what the hook would get.
        let mut document = Deployment::new(document).document;
        let config = self.config_file.as_deref().map(read_config).transpose()?;
        if let Some(config) = config.or(self.config.map(Value::from)) {
            document["config"] = config;
        }
        if let Some(group) = self.group {
            document["group"] = group.as_str().into();
        }

        // With them, a hook that signals for itself could answer for the real deployment.
        let deployment = Deployment::new(document).without_signal_credentials();
        match deployment.kind.clone() {
            Kind::Hook(group) => Ok((deployment, group)),
            Kind::Malformed(why) => bail!("the deployment is unusable: {why}"),
            Kind::Merged => bail!("no hook runs for the group {}; use --group", deployment.group()),
            Kind::NothingToDo => {
                bail!("the software component has no config for {}", deployment.action())
            }
        }
    }
}

fn read_one(file: &Path) -> Result<Value> {
    let contents = document::contents(document::read(file)?);
    let list = contents.with_context(|| format!("{} holds no deployment", file.display()))?.list;
    let entries = list.items().take(2).map(|entry| parse(&entry, file));
    let mut entries = entries.collect::<Result<Vec<Value>>>()?;
    ensure!(
        matches!(entries[..], [Value::Object(_)]),
        "{} must hold one deployment, as a server's deployed/ID.json does; `heatshield apply` runs many",
        file.display()
    );
    Ok(entries.remove(0))
}

fn read_config(file: &Path) -> Result<Value> {
    match file.extension().and_then(|extension| extension.to_str()) {
        Some("json" | "yaml" | "yml") => parse(&document::read(file)?, file),
        _ => files::read_text(file).map(Value::from),
    }
}

fn parse(value: &Raw, file: &Path) -> Result<Value> {
    value.parse().map_err(|flaw| anyhow::anyhow!("{} {flaw}", file.display()))
}
