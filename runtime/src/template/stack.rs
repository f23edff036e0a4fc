//! A parsed template with its environment: which resources and functions it has.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use url::Url;

use super::environment::Environment;
use super::limits;
use crate::files;

pub const VERSION: &str = "heat_template_version";
const STACK_NAME: &str = "OS::stack_name";
const STACK_ID: &str = "OS::stack_id";
/// The parameters that Heat sets itself.
pub const PSEUDO_PARAMETERS: [&str; 3] = [STACK_NAME, STACK_ID, "OS::project_id"];

const RELEASES: [(&str, &str); 6] = [
    ("newton", "2016-10-14"),
    ("ocata", "2017-02-24"),
    ("pike", "2017-09-01"),
    ("queens", "2018-03-02"),
    ("rocky", "2018-08-31"),
    ("wallaby", "2021-04-16"),
];

/// The version that brought a function. In an older template the same map is plain data.
fn first_version(function: &str) -> Option<&'static str> {
    Some(match function {
        "get_param"
        | "get_resource"
        | "get_attr"
        | "get_file"
        | "list_join"
        | "str_replace"
        | "resource_facade"
        | "Ref"
        | "Fn::Join"
        | "Fn::Select"
        | "Fn::Split"
        | "Fn::Replace"
        | "Fn::Base64"
        | "Fn::GetAZs"
        | "Fn::MemberListToMap"
        | "Fn::ResourceFacade" => "2013-05-23",
        "repeat" | "digest" => "2015-04-30",
        "str_split" => "2015-10-15",
        "map_merge" => "2016-04-08",
        "if" | "map_replace" | "yaql" => "2016-10-14",
        "filter" | "str_replace_strict" => "2017-02-24",
        "contains" | "list_concat" | "list_concat_unique" | "make_url" | "str_replace_vstrict" => {
            "2017-09-01"
        }
        _ => return None,
    })
}

pub struct Stack {
    pub document: Value,
    pub environment: Environment,
    /// By the name of the resource.
    kinds: HashMap<String, Kind>,
    path: PathBuf,
    /// As a date.
    version: String,
    /// Each is read once, so what runs is what was checked, whatever a deployment writes meanwhile.
    included: RefCell<HashMap<String, String>>,
}

#[derive(Clone, Copy)]
pub struct Resource<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub definition: &'a Value,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    SoftwareConfig,
    StructuredConfig,
    Component,
    Deployment {
        is_structured: bool,
        is_group: bool,
    },
    Value,
    /// `OS::Heat::None`, whose attributes are all null.
    Nothing,
    NestedTemplate,
    /// It has an `external_id`, so Heat makes nothing of its properties.
    External {
        is_deployment: bool,
    },
    /// Anything that only a cloud can make.
    Other,
}

impl Kind {
    pub fn of(name: &str) -> Self {
        let deployment =
            |is_group| Self::Deployment { is_structured: name.contains("Structured"), is_group };
        match name.strip_prefix("OS::Heat::").unwrap_or_default() {
            "SoftwareConfig" => Self::SoftwareConfig,
            "StructuredConfig" => Self::StructuredConfig,
            "SoftwareComponent" => Self::Component,
            "SoftwareDeployment" | "StructuredDeployment" => deployment(false),
            "SoftwareDeploymentGroup" | "SoftwareDeployments" => deployment(true),
            "StructuredDeploymentGroup" | "StructuredDeployments" => deployment(true),
            "Value" => Self::Value,
            "None" => Self::Nothing,
            _ if name.ends_with(".yaml") || name.ends_with(".template") => Self::NestedTemplate,
            _ => Self::Other,
        }
    }

    pub fn is_config(self) -> bool {
        matches!(self, Self::SoftwareConfig | Self::StructuredConfig | Self::Component)
    }

    pub fn is_deployment(self) -> bool {
        matches!(self, Self::Deployment { .. })
    }

    pub fn is_group(self) -> bool {
        matches!(self, Self::Deployment { is_group: true, .. })
    }
}

impl Stack {
    pub fn new(document: Value, path: &Path, environment: Environment) -> Result<Self> {
        let named = document[VERSION].as_str().unwrap_or_default();
        let version = RELEASES.iter().find(|(name, _)| *name == named).map_or(named, |one| one.1);
        ensure!(
            humantime::parse_rfc3339(&format!("{version}T00:00:00Z")).is_ok()
                && version >= "2013-05-23",
            "`{VERSION}` must be a date such as 2021-04-16, or a release such as wallaby"
        );
        for section in ["parameters", "resources", "conditions"] {
            let members = &document[section];
            ensure!(members.is_null() || members.is_object(), "`{section}` must be a map");
        }
        let mut kinds = HashMap::new();
        for (name, definition) in document["resources"].as_object().into_iter().flatten() {
            ensure!(
                kinds.len() < limits::RESOURCES,
                "it has over {} resources, which is the limit; split it",
                limits::RESOURCES
            );
            let written = definition["type"].as_str().unwrap_or_default();
            let mut kind = Kind::of(&environment.registry.type_of(name, written)?);
            // An `if` may choose no id at all.
            if definition.get("external_id").is_some_and(|id| !id.is_null() && id["if"].is_null()) {
                kind = Kind::External { is_deployment: kind.is_deployment() };
            }
            kinds.insert(name.clone(), kind);
        }
        let (version, path, included) = (version.into(), path.into(), RefCell::default());
        let stack = Self { document, environment, kinds, path, version, included };
        stack.check()?;
        Ok(stack)
    }

    /// `NAME/ID`, as in the input `deploy_stack_id`.
    pub fn id(&self) -> String {
        let given = |name| self.environment.get(name)?.value.as_str();
        let file = self.path.file_stem().unwrap_or_default().to_string_lossy();
        format!("{}/{}", given(STACK_NAME).unwrap_or(&file), given(STACK_ID).unwrap_or("local"))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_at_least(&self, version: &str) -> bool {
        *self.version >= *version
    }

    /// In the order of the file.
    pub fn resources(&self) -> impl Iterator<Item = Resource<'_>> {
        let names = self.document["resources"].as_object().into_iter().flat_map(|all| all.keys());
        names.filter_map(|name| self.resource(name))
    }

    pub fn resource(&self, name: &str) -> Option<Resource<'_>> {
        let (name, definition) = self.document["resources"].as_object()?.get_key_value(name)?;
        Some(Resource { name, kind: self.kinds[name], definition })
    }

    /// The name and the arguments, if `expression` calls a function.
    pub fn call<'a>(&self, expression: &'a Value) -> Option<(&'a str, &'a Value)> {
        only_member(expression)
            .filter(|(name, _)| first_version(name).is_some_and(|first| self.is_at_least(first)))
    }

    /// The text of a file that `get_file` names. It is `None` for one on another machine.
    pub fn include(&self, name: &str) -> Result<Option<String>> {
        if let Some(text) = self.included.borrow().get(name) {
            return Ok(Some(text.clone()));
        }
        let path = match Url::parse(name) {
            Ok(url) if url.scheme() == "file" => url.to_file_path().ok(),
            Ok(url) if url.has_host() => None,
            _ => Some(self.path.with_file_name("").join(name)),
        };
        let Some(path) = path else { return Ok(None) };
        let shown = path.display();
        let found = path.metadata().with_context(|| {
            format!("failed to read {shown} (a path starts at the template's directory)")
        })?;
        // A pipe or a device might never end.
        ensure!(found.is_file(), "{shown} is not a regular file");
        let limit = limits::FILE_SIZE;
        ensure!(found.len() <= limit, "{shown} is over the limit of {limit} bytes");
        let text = files::read_text(&path)?;
        self.included.borrow_mut().insert(name.into(), text.clone());
        Ok(Some(text))
    }
}

pub fn only_member(value: &Value) -> Option<(&str, &Value)> {
    let (name, member) = value.as_object().filter(|map| map.len() == 1)?.iter().next()?;
    Some((name, member))
}

/// The items of a list. Any other value has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The items of a list, or any other value as the only one.
pub fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
