//! Stacks on the real Heat that `tests/lab/heat-lab up` starts.

use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use heatshield::http::{Client, Method, Request};

use crate::support::*;

/// Where the lab keeps its installs.
pub fn lab_dir() -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache"));
    std::env::var_os("HEAT_LAB_DIR").map_or(cache.join("heat-lab"), PathBuf::from)
}

pub fn template(name: &str) -> String {
    std::fs::read_to_string(repository(&format!("tests/lab/templates/{name}.yaml"))).unwrap()
}

/// Heat's API, as the user `demo`.
fn heat(method: Method, path: &str, body: Option<Value>) -> (u16, Value) {
    static CLIENT: LazyLock<Client> = LazyLock::new(Client::default);
    static LOGIN: Mutex<Option<(String, String)>> = Mutex::new(None);
    let send = |request: Request| {
        CLIENT.send(&request.timeout(Duration::from_secs(120))).expect("is the lab up?")
    };

    let log_in = || {
        let port = std::fs::read_to_string(lab_dir().join("state/port")).expect("is the lab up?");
        let port: u16 = port.parse().unwrap();
        let demo = json!({"name": "demo", "domain": {"id": "default"}});
        let user = demo.clone().with("password", "lab-password");
        let auth = json!({"identity": {"methods": ["password"], "password": {"user": user}}, "scope": {"project": demo}});
        let url = format!("http://127.0.0.1:{port}/v3/auth/tokens").parse().unwrap();
        let reply = send(Request::new(Method::POST, url).json(json!({"auth": auth}).to_string()));
        let project = reply.json().unwrap()["token"]["project"].id();
        (
            format!("http://127.0.0.1:{}/v1/{project}", port + 1),
            reply.header("X-Subject-Token").unwrap().into(),
        )
    };
    let (endpoint, token) = LOGIN.lock().unwrap().get_or_insert_with(log_in).clone();
    let request = Request::new(method, format!("{endpoint}/{path}").parse().unwrap())
        .header("X-Auth-Token", &token)
        .header("Accept", "application/json")
        .json(body.map(|body| body.to_string()).unwrap_or_default());
    let reply = send(request);
    (reply.status.as_u16(), reply.json().unwrap_or_default())
}

/// A stack with a resource named `server`.
pub struct Stack {
    path: String,
}

impl Stack {
    pub fn create(template: &str, parameters: Value) -> Self {
        Self::create_within(30, template, parameters)
    }

    pub fn create_within(minutes: u32, template: &str, parameters: Value) -> Self {
        let name = format!("test-{}", uuid::Uuid::new_v4().simple());
        let body = json!({"stack_name": name, "template": template, "parameters": parameters, "timeout_mins": minutes});
        let (status, reply) = heat(Method::POST, "stacks", Some(body));
        assert_eq!(status, 201, "{reply}");
        Self { path: format!("stacks/{name}/{}", reply["stack"].id()) }
    }

    /// As people do it, with the `openstack` client, which reads the template's `get_file`.
    pub fn create_with_client(node: &Node, template: &str) -> Self {
        let name = format!("test-{}", uuid::Uuid::new_v4().simple());
        let lines = r#"eval "$("$0" env)"; openstack stack create -f json -t "$1" "$2""#;
        let mut command = node.program("sh");
        command.args(["-ec", lines]).arg(repository("tests/lab/heat-lab")).args([template, &name]);
        let created = Ran::of(command.env("HEAT_LAB_DIR", lab_dir())).json();
        Self { path: format!("stacks/{name}/{}", created.id()) }
    }

    pub fn named(name: &str) -> Option<Self> {
        let (status, reply) = heat(Method::GET, &format!("stacks?name={name}"), None);
        assert_eq!(status, 200, "{reply}");
        Some(Self { path: format!("stacks/{name}/{}", reply["stacks"].get(0)?.id()) })
    }

    /// The stack that Heat makes for a resource such as a group.
    pub fn nested(&self, resource: &str) -> Self {
        let path = format!("{}/resources/{resource}", self.path);
        poll("the nested stack", || {
            let links = heat(Method::GET, &path, None).1["resource"]["links"].take();
            let link = links.as_array()?.iter().find(|link| link["rel"] == "nested")?;
            Some(Self {
                path: format!("stacks/{}", link["href"].as_str()?.split_once("/stacks/")?.1),
            })
        })
    }

    pub fn update(&self, parameters: Value) {
        self.update_within(30, parameters);
    }

    pub fn update_within(&self, minutes: u32, parameters: Value) {
        let body = json!({"parameters": parameters, "timeout_mins": minutes});
        self.change(Method::PATCH, "", Some(body));
    }

    /// `suspend` or `resume`.
    pub fn act(&self, action: &str) {
        self.change(Method::POST, "/actions", Some(json!({action: null})));
    }

    pub fn delete(&self) {
        self.change(Method::DELETE, "", None);
    }

    /// Returns once Heat shows that it has begun.
    fn change(&self, method: Method, suffix: &str, body: Option<Value>) {
        let stamp = || ["stack_status", "updated_time"].map(|key| self.show()[key].clone());
        let before = stamp();
        let (status, reply) = heat(method, &format!("{}{suffix}", self.path), body);
        assert!(status < 300, "{reply}");
        poll("the stack to change", || (stamp() != before).then_some(()));
    }

    pub fn show(&self) -> Value {
        heat(Method::GET, &format!("{}?resolve_outputs=false", self.path), None).1["stack"].clone()
    }

    /// The metadata of a resource, once Heat has put the agent's settings there.
    pub fn metadata_of(&self, server: &str) -> Value {
        let path = format!("{}/resources/{server}/metadata", self.path);
        let fetch = || heat(Method::GET, &path, None).1["metadata"].clone();
        poll("the server's metadata", || {
            Some(fetch()).filter(|found| found["os-collect-config"].is_object())
        })
    }

    pub fn metadata(&self) -> Value {
        self.metadata_of("server")
    }

    /// Writes what cloud-init would on first boot.
    pub fn boot(&self, node: &Node) {
        node.write("var/lib/heat-cfntools/cfn-init-data", self.metadata().to_string());
    }

    /// Waits until the stack is no longer in progress, and returns the reason for its status.
    #[track_caller]
    pub fn reaches(&self, status: &str) -> String {
        self.reaches_while(status, || {})
    }

    /// The same, calling `work` between looks.
    #[track_caller]
    pub fn reaches_while(&self, status: &str, mut work: impl FnMut()) -> String {
        let stack = poll(status, || {
            work();
            Some(self.show())
                .filter(|stack| !stack["stack_status"].as_str().unwrap().ends_with("IN_PROGRESS"))
        });
        assert_eq!(stack["stack_status"], status, "{}", stack["stack_status_reason"]);
        stack["stack_status_reason"].as_str().unwrap().into()
    }

    pub fn output(&self, name: &str) -> Value {
        heat(Method::GET, &format!("{}/outputs/{name}", self.path), None).1["output"]["output_value"].clone()
    }
}

/// Like `wait_for`, but sparing of Heat.
#[track_caller]
pub fn poll<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    wait_for(what, || {
        check().or_else(|| {
            std::thread::sleep(Duration::from_millis(400));
            None
        })
    })
}
