//! A whole class in one stack on the real Heat. `HEATSHIELD_TENANTS` sets its size.

use std::collections::HashSet;
use std::time::Instant;

use super::packages::{installing, repository_in};
use super::*;
use crate::lab::{Stack, poll};

/// Where packages, users and their logs go.
const WATCHED: &str = "/etc /home /usr /var/cache/apt /var/lib/apt /var/lib/dpkg /var/log/apt \
    /var/log/dpkg.log";

/// Every path with its inode, size and time of last change, which no write can leave as it was.
/// Cargo and Python write their caches while other tests run.
fn machines_files() -> HashSet<String> {
    let mut find = Command::new("find");
    find.args(WATCHED.split(' ')).args("( -name __pycache__ -o -name *cargo ) -prune".split(' '));
    Ran::of(find.args(["-o", "-printf", "%p %i %s %C@\\n"])).ok().lines().map(Into::into).collect()
}

/// It answers with 200 once two tenants have asked.
fn meeting_point() -> Listener {
    let mut asked = HashSet::new();
    Listener::answering(move |request| {
        asked.insert(request.path.clone());
        Answer::status(if asked.len() > 1 { 200 } else { 404 })
    })
}

/// Each tenant's signed scripts run one after the other. Its output is what the last one prints.
fn template(node: &Node, tenants: &[String], scripts: impl Fn(&str) -> [String; 2]) -> Value {
    let mut template = json!({"heat_template_version": "2021-04-16"});
    template["resources"]["server"] = json!({"type": "OS::Heat::DeployedServer"});
    for tenant in tenants {
        node.new_key(&group(tenant));
        let mut earlier = Vec::new();
        for (step, lines) in ["install", "serve"].iter().zip(scripts(tenant)) {
            let signed = node.signed(&group(tenant), work(tenant, &lines), &[]);
            let (name, config) = (format!("{step}-{tenant}"), format!("{step}-{tenant}-config"));
            let properties = ["group", "config", "options"].map(|key| (key, signed[key].clone()));
            template["resources"][&config] = json!({
                "type": "OS::Heat::SoftwareConfig",
                "properties": Value::from_iter(properties),
            });
            template["resources"][&name] = json!({
                "type": "OS::Heat::SoftwareDeployment",
                "depends_on": earlier,
                "properties": {
                    "server": {"get_resource": "server"},
                    "config": {"get_resource": config},
                },
            });
            template["outputs"]["pages"]["value"][tenant] =
                json!({"get_attr": [name, "deploy_stdout"]});
            earlier.push(name);
        }
    }
    template
}

#[test]
fn a_class_installs_and_serves_in_two_steps_and_the_machine_is_unchanged() {
    let tenants = Vec::from_iter((1..=setting("HEATSHIELD_TENANTS", 3)).map(|n| n.to_string()));
    let class = Class::new(Storage::Image, "");
    let (node, repository, meeting) = (&class.node, repository_in(&class.node), meeting_point());
    let table = format!(
        "http = ['{}', '{}']\nsigned_by = ['{{root}}/keys/{{group}}.pub']",
        repository.url, meeting.url
    );
    class.policy("parallel = 8", &table);
    node.write("etc/os-collect-config.conf", "[DEFAULT]\npolling_interval = 5");
    // No tenant fetches its page until two have been listening on port 80 at once.
    let template = template(node, &tenants, |tenant| {
        let serve = format!(
            "service greeter start
            until grep -q ':0050 00000000:0000 0A' /proc/net/tcp; do sleep 0.1; done
            until curl -fso /dev/null {}/{tenant}; do sleep 0.5; done
            curl -sS --noproxy '*' http://localhost/",
            meeting.url
        );
        [format!("{}; echo page {tenant} >/home/web/page", installing(&repository)), serve]
    });

    let (before, start) = (machines_files(), Instant::now());
    let stack = Stack::create(&template.to_string(), json!({}));
    stack.boot(node);
    let _agent = node.start(&mut class.command(&["agent"]));
    // Only a class that makes no progress runs into the deadline.
    let deployed = node.path("var/lib/heat-config/deployed");
    for files in 1..=4 * tenants.len() {
        poll("the next deployment", || {
            let has_come = heatshield::files::list(&deployed).is_ok_and(|all| all.len() >= files);
            (has_come || stack.show()["stack_status"] != "CREATE_IN_PROGRESS").then_some(())
        });
    }
    stack.reaches("CREATE_COMPLETE");
    println!("{} tenants took {:.0?}", tenants.len(), start.elapsed());

    let pages = tenants.iter().map(|tenant| (tenant, format!("page {tenant}\n")));
    assert_eq!(stack.output("pages"), Value::from_iter(pages));
    let after = machines_files();
    assert_eq!(Vec::from_iter(before.symmetric_difference(&after)), [] as [&String; 0]);
    let listed = class.run(&["workspace", "list", "--json"]).json();
    let ids = listed.as_array().unwrap().iter().map(|one| one["first_id"].as_u64().unwrap());
    assert_eq!(ids.collect::<HashSet<u64>>().len(), tenants.len());
    wait_until("the idle tenants to hold no loop device", || class.loop_devices() == 0);
}
