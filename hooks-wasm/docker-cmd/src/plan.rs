//! Reads the whole config before anything runs, so that a mistake in it starts no container.

use heatshield_hook::{Context, Result, Value, bail, json, serde_json, tool};

/// One entry of the config.
pub struct Step {
    pub name: String,
    pub action: Action,
    /// Each is one `--name=value`, so no value can become an option of its own.
    pub flags: Vec<String>,
    pub command: Vec<String>,
    pub exit_codes: Vec<i32>,
    start_order: f64,
}

pub enum Action {
    Run { image: String },
    Exec { container: String },
}

/// Settings, and the flags that they become.
type Flags = [(&'static str, &'static str)];

const RUN_FLAGS: &Flags = &[
    ("env_file", "--env-file"),
    ("environment", "--env"),
    ("net", "--net"),
    ("pid", "--pid"),
    ("privileged", "--privileged"),
    ("restart", "--restart"),
    ("user", "--user"),
    ("volumes", "--volume"),
    ("volumes_from", "--volumes-from"),
];
const EXEC_FLAGS: &Flags = &[("privileged", "--privileged"), ("user", "--user")];

/// The entries, in the order in which they run.
pub fn steps(config: &Value) -> Result<Vec<Step>> {
    let config = match config {
        Value::String(text) => parse(text).context("the config is not valid YAML")?,
        data => data.clone(),
    };
    let entries = config.as_object().context("the config must map container names to settings")?;
    let mut steps = Vec::new();
    for (name, settings) in entries {
        steps.push(step(name, settings).context(format_args!("bad container {name:?}"))?);
    }
    steps.sort_by(|a, b| a.start_order.total_cmp(&b.start_order));
    Ok(steps)
}

fn parse(text: &str) -> Result<Value> {
    let mut yaml: serde_norway::Value = serde_norway::from_str(tool::without_bom(text))?;
    yaml.apply_merge()?;
    Ok(serde_json::to_value(yaml)?)
}

fn step(name: &str, settings: &Value) -> Result<Step> {
    if !settings.is_object() {
        bail!("its settings must be an object");
    }
    let mut command: Vec<String> = match &settings["command"] {
        Value::Array(words) => words.iter().map(json::text).collect(),
        line => json::text(line).split_whitespace().map(String::from).collect(),
    };
    let mut flags = Vec::new();
    let (action, known) = match json::text(&settings["action"]).as_str() {
        "" | "run" => {
            tool::argument("name", name)?;
            let image = tool::argument("`image`", &json::text(&settings["image"]))?.into();
            if switch(settings, "detach")?.unwrap_or(true) {
                flags.push("--detach=true".into());
            }
            (Action::Run { image }, RUN_FLAGS)
        }
        "exec" => {
            let first = command.first().map_or("", String::as_str);
            tool::argument("container, which is the first word of `command`,", first)?;
            (Action::Exec { container: command.remove(0) }, EXEC_FLAGS)
        }
        _ => bail!("`action` must be `run` or `exec`"),
    };
    for (setting, flag) in known {
        let values = match *setting {
            "privileged" => Vec::from_iter(switch(settings, setting)?.map(|on| on.to_string())),
            _ => values(&settings[setting]),
        };
        flags.extend(values.iter().map(|value| format!("{flag}={value}")));
    }

    let start_order = match &settings["start_order"] {
        Value::Null => 0.0,
        order => json::text(order).parse().ok().context("`start_order` must be a number")?,
    };
    let exit_codes = match &settings["exit_codes"] {
        Value::Null => Some(vec![0]),
        codes => values(codes).iter().map(|code| code.parse().ok()).collect(),
    };
    let exit_codes = exit_codes.context("`exit_codes` must be a list of whole numbers")?;
    Ok(Step { name: name.into(), action, flags, command, exit_codes, start_order })
}

/// The items of a list that are not empty, the `name=value` pairs of an object, or the one value.
fn values(setting: &Value) -> Vec<String> {
    let pair = |(name, value): (&String, &Value)| format!("{name}={}", json::text(value));
    let mut values = match setting {
        Value::Array(items) => items.iter().map(json::text).collect(),
        Value::Object(members) => members.iter().map(pair).collect(),
        single => vec![json::text(single)],
    };
    values.retain(|value| !value.is_empty());
    values
}

/// A boolean in any spelling that YAML 1.1 or docker takes.
fn switch(settings: &Value, name: &str) -> Result<Option<bool>> {
    match json::text(&settings[name]).to_ascii_lowercase().as_str() {
        "" => Ok(None),
        "true" | "yes" | "on" | "1" => Ok(Some(true)),
        "false" | "no" | "off" | "0" => Ok(Some(false)),
        _ => bail!("`{name}` must be true or false"),
    }
}
