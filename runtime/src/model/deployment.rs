use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::salvage::Salvage;
use super::{DeploymentId, Digest, Group, Raw, json, python};

pub const UNGROUPED: &str = "Heat::Ungrouped";

/// Where an input keeps the list or map that [`coerce`] has turned into text. It is part of the
/// document, so that it lasts through a hold, a retry and a replay of the record.
const ORIGINAL: &str = "original_value";

/// The inputs with which one can answer for a deployment.
const SIGNAL_CREDENTIALS: [&str; 8] = [
    "deploy_signal_id",
    "deploy_auth_url",
    "deploy_username",
    "deploy_user_id",
    "deploy_password",
    "deploy_project_id",
    "deploy_region_name",
    "deploy_queue_id",
];

/// Whether a group's config is merged into the metadata instead of given to a hook.
fn is_merged_group(group: &Value) -> bool {
    group.is_null() || group == "os-apply-config" || group == UNGROUPED
}

/// One entry of Heat's list. Even a malformed one is kept, because Heat waits for its answer.
#[derive(Clone, Debug)]
pub struct Deployment {
    pub id: DeploymentId,
    pub kind: Kind,
    /// The entry with its inputs coerced and its software component unwrapped.
    pub document: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Hook(Group),
    /// Its config is merged into the metadata instead of given to a hook.
    Merged,
    /// A software component that has no config for this action.
    NothingToDo,
    Malformed(String),
}

impl Deployment {
    /// The group of a software component. A signed one's whole config is kept under this key too.
    pub const COMPONENT: &str = "component";
    /// The option that holds a deployment's signature.
    pub const SIGNATURE: &str = "signature";

    pub fn new(mut document: Value) -> Self {
        let id: Result<DeploymentId> = match &document["id"] {
            Value::Null => Err(anyhow::anyhow!("the deployment has no `id`; give it any new one")),
            id => json::text(id).parse(),
        };
        let (id, kind) = match id {
            Ok(id) => (id, prepare(&mut document)),
            // Metadata that is not Heat's may list configs without ids, and they are merged.
            Err(_) if is_bare_config(&document) => {
                (DeploymentId::standing_in_for(&document.to_string()), prepare(&mut document))
            }
            Err(error) => (DeploymentId::standing_in_for(&document.to_string()), Err(error)),
        };
        let kind = kind.unwrap_or_else(|error| Kind::Malformed(format!("{error:#}")));
        Self { id, kind, document }
    }

    /// An entry that cannot be parsed is malformed, and keeps only what its answer needs.
    pub fn read(entry: &Raw) -> Self {
        entry.parse().map(Self::new).unwrap_or_else(|whole| {
            let Salvage { document, flaw } = Salvage::of(entry);
            let why = flaw.unwrap_or_else(|| format!("the deployment {whole}"));
            Self { kind: Kind::Malformed(why), ..Self::new(document.into()) }
        })
    }

    /// Whether [`read`](Self::read) could give [`Kind::Merged`]. This is much cheaper.
    pub fn may_be_merged(entry: &Raw) -> bool {
        let group = entry.get("group").map_or(Ok(Value::Null), |group| group.parse());
        entry.is_object() && group.is_ok_and(|name| is_merged_group(&name) || name == "component")
    }

    /// Of all that a hook is given. The order of keys does not count, since sources differ in it.
    pub fn digest(&self) -> Digest {
        let mut document = self.native_document();
        document.sort_all_objects();
        Digest::of(document.to_string().as_bytes())
    }

    pub fn name(&self) -> &str {
        self.document["name"].as_str().unwrap_or_default()
    }

    /// The group as the template spelt it.
    pub fn group(&self) -> &str {
        self.document["group"].as_str().unwrap_or(UNGROUPED)
    }

    /// The group and config as Heat sent them, which for a signed software component is all of it.
    pub fn as_sent(&self) -> Result<(&str, &Value)> {
        let (document, config) = (&self.document, &self.document["config"]);
        let Some(whole) = document.get(Self::COMPONENT) else { return Ok((self.group(), config)) };
        // The key may be the sender's own, put there beside another config.
        let chosen = config_for(whole, input(document, "deploy_action").unwrap_or("CREATE"))?;
        ensure!(
            chosen.is_some_and(|it| it["tool"] == document["group"] && it["config"] == *config),
            "its config is not that of its software component; remove the key `component`"
        );
        Ok((Self::COMPONENT, whole))
    }

    pub fn action(&self) -> &str {
        self.input("deploy_action").unwrap_or("CREATE")
    }

    /// A text input that is set and not empty.
    pub fn input(&self, name: &str) -> Option<&str> {
        input(&self.document, name).filter(|text| !text.is_empty())
    }

    /// Each input once. The last of a name wins, because Heat puts its own last.
    pub fn inputs(&self) -> Map<String, Value> {
        let pair = |input: &Value| (json::text(&input["name"]), input["value"].clone());
        items(&self.document["inputs"]).iter().map(pair).collect()
    }

    /// Like [`inputs`](Self::inputs), but a list or map is whole even where its type is `String`.
    pub fn whole_inputs(&self) -> Map<String, Value> {
        let pair = |input: &Value| {
            // The text is what a person approves, so nothing else may take its place.
            let original = input.get(ORIGINAL).filter(|one| input["value"] == python::text(one));
            (json::text(&input["name"]), original.unwrap_or(&input["value"]).clone())
        };
        items(&self.document["inputs"]).iter().map(pair).collect()
    }

    /// The document as the Python agent gives it to a hook.
    pub fn native_document(&self) -> Value {
        let mut document = self.document.clone();
        if let Some(Value::Array(inputs)) = document.get_mut("inputs") {
            for input in inputs.iter_mut().filter_map(Value::as_object_mut) {
                input.shift_remove(ORIGINAL);
            }
        }
        document
    }

    /// A name that is given twice comes twice.
    pub fn input_names(&self) -> impl Iterator<Item = &str> {
        items(&self.document["inputs"]).iter().filter_map(|input| input["name"].as_str())
    }

    /// Each declared output's name, and whether it is an error output.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, bool)> {
        let outputs = items(&self.document["outputs"]).iter();
        outputs
            .filter_map(|output| Some((output["name"].as_str()?, output["error_output"] == true)))
    }

    pub fn without_signal_credentials(&self) -> Self {
        let mut copy = self.clone();
        if let Some(Value::Array(inputs)) = copy.document.get_mut("inputs") {
            inputs.retain(|input| !SIGNAL_CREDENTIALS.iter().any(|name| input["name"] == *name));
        }
        copy
    }
}

fn is_bare_config(document: &Value) -> bool {
    document["id"].is_null()
        && document["config"].is_object()
        && is_merged_group(&document["group"])
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn input<'a>(document: &'a Value, name: &str) -> Option<&'a str> {
    items(&document["inputs"]).iter().rfind(|input| input["name"] == name)?["value"].as_str()
}

fn prepare(document: &mut Value) -> Result<Kind> {
    check_shape(document)?;
    if let Some(Value::Array(inputs)) = document.get_mut("inputs") {
        inputs.iter_mut().try_for_each(coerce)?;
    }
    if document["group"] == "component" && !unwrap_component(document)? {
        return Ok(Kind::NothingToDo);
    }
    match &document["group"] {
        group if is_merged_group(group) => Ok(Kind::Merged),
        Value::String(group) => Ok(Kind::Hook(Group::from_metadata(group)?)),
        _ => bail!("`group` must be text"),
    }
}

fn check_shape(document: &Value) -> Result<()> {
    for key in ["inputs", "outputs"] {
        let list = &document[key];
        // The Python agent only loops over these, so an empty object is as good as an empty list.
        ensure!(
            (list.is_null() || list.is_array() || list.as_object().is_some_and(Map::is_empty))
                && items(list).iter().all(|item| item["name"].is_string()),
            "`{key}` must be a list of objects, each with a `name`"
        );
    }
    let options = &document["options"];
    ensure!(options.is_null() || options.is_object(), "`options` must be an object");
    Ok(())
}

fn coerce(input: &mut Value) -> Result<()> {
    let value = input.get("value");
    let value = value.with_context(|| format!("the input {} has no `value`", input["name"]))?;
    if input["type"] == "String" && !value.is_string() {
        let text = if value.is_null() { String::new() } else { python::text(value) };
        let original = std::mem::replace(&mut input["value"], text.into());
        if original.is_array() || original.is_object() {
            input[ORIGINAL] = original;
        }
    }
    Ok(())
}

fn config_for<'a>(component: &'a Value, action: &str) -> Result<Option<&'a Value>> {
    let configs = component["configs"].as_array();
    let configs = configs.context("a component's `config` must hold the list `configs`")?;
    Ok(configs.iter().find(|config| items(&config["actions"]).iter().any(|each| each == action)))
}

/// Puts the config and tool for this action in place of the component's own, if it has any.
fn unwrap_component(document: &mut Value) -> Result<bool> {
    let action = input(document, "deploy_action").unwrap_or("CREATE");
    let Some(chosen) = config_for(&document["config"], action)?.cloned() else {
        return Ok(false);
    };
    ensure!(chosen["tool"].is_string(), "the component's config for {action} has no `tool`");
    if !document["options"][Deployment::SIGNATURE].is_null() {
        document[Deployment::COMPONENT] = document["config"].take();
    }
    document["group"] = chosen["tool"].clone();
    document["config"] = chosen["config"].clone();
    Ok(true)
}
