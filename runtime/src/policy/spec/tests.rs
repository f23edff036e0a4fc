use super::*;
use crate::paths::Paths;

const DEDICATED: Identity = Identity::User(User { uid: 990, gid: 991 });

fn server() -> Machine {
    Machine {
        paths: Paths::new(Some("/".into()), None).unwrap(),
        variables: BTreeMap::new(),
        current_dir: "/start".into(),
        is_root: true,
        passwd: "root:x:0:0::/:\nheatshield:x:990:991::/:\nweb:x:33:34::/:\n".into(),
        groups: String::new(),
        mapped_uids: Vec::from_iter(Some(0..1 << 32)),
        landlock_abi: 6,
        resolve: |path| path.into(),
        try_view: |_, _| Ok(()),
        has_cgroup: false,
    }
}

fn desk() -> Machine {
    Machine { is_root: false, ..server() }
}

fn container() -> Machine {
    Machine { try_view: |_, _| Err("no mounts".into()), ..server() }
}

fn try_spec(group: &str, table: &str, machine: &Machine) -> Result<SandboxSpec, SpecRefusal> {
    let (rules, provider) = (toml::from_str(table).unwrap(), Provider::Builtin("script".into()));
    spec(&group.parse().unwrap(), Some(&rules), &provider, &Manifest::default(), machine)
}

#[test]
fn the_table_decides_who_a_run_is() {
    let web = Identity::User(User { uid: 33, gid: 34 });
    for (group, table, on_a_server, at_a_desk) in [
        ("a", "", DEDICATED, Some(Identity::Agent)),
        ("a", "read = ['/etc/a']", Identity::Agent, Some(Identity::Agent)),
        ("a", "exec = 'host'", Identity::Agent, Some(Identity::Agent)),
        (
            "a",
            "write = ['/']",
            Identity::AgentOverridingModes,
            Some(Identity::AgentOverridingModes),
        ),
        ("a", "exec = 'confined'\nwrite = ['/srv']", DEDICATED, Some(Identity::Agent)),
        ("wasm", "write = ['/']", DEDICATED, Some(Identity::AgentOverridingModes)),
        ("a", "user = 'web'\nwrite = ['/']", web, None),
    ] {
        let identity = |machine| try_spec(group, table, &machine).ok().map(|spec| spec.identity);
        assert_eq!(
            (identity(server()), identity(desk())),
            (Some(on_a_server), at_a_desk),
            "{table}"
        );
    }
}

#[test]
fn exec_decides_the_directories_the_limits_and_what_a_withdrawal_does() {
    let (kept, outputs) =
        ("/var/lib/heat-config/heat-config-a", "/var/run/heat-config/heat-config-a");
    for (table, config_dir, outputs_dir, is_limited, on_withdraw) in [
        ("", Some(kept), None, true, OnWithdraw::Cancel),
        ("exec = 'confined'", None, None, true, OnWithdraw::Cancel),
        ("exec = 'confined'\non_withdraw = 'finish'", None, None, true, OnWithdraw::Finish),
        ("exec = 'host'", Some(kept), Some(outputs), false, OnWithdraw::Finish),
        (
            "exec = 'host'\non_withdraw = 'cancel'",
            Some(kept),
            Some(outputs),
            false,
            OnWithdraw::Cancel,
        ),
    ] {
        let spec = try_spec("a", table, &container()).unwrap();
        assert_eq!(spec.view.config_dir, config_dir.map(PathBuf::from), "{table}");
        assert_eq!(spec.view.outputs_dir, outputs_dir.map(PathBuf::from), "{table}");
        assert_eq!(spec.grant.limits.timeout.is_some(), is_limited, "{table}");
        assert_eq!(spec.grant.signal_credentials, !is_limited, "{table}");
        assert_eq!((spec.on_withdraw, spec.tenant), (on_withdraw, config_dir.is_none()), "{table}");
    }
}

#[test]
fn a_machine_that_cannot_hold_a_hook_refuses_it() {
    let no_landlock = || Machine { landlock_abi: 0, ..server() };
    let only_root = || Machine { mapped_uids: Vec::from_iter(Some(0..1)), ..server() };
    for (group, table, machine, cause) in [
        ("wasm", "", no_landlock(), "no Landlock"),
        ("a", "exec = 'confined'", no_landlock(), "no Landlock"),
        ("a", "exec = 'confined'", only_root(), "never runs as root"),
        ("a", "user = 'web'", only_root(), "out of reach"),
        ("a", "user = 'root'", server(), "cannot be root"),
        ("a", "user = 'nobody'", server(), "not in /etc/passwd"),
    ] {
        let refusal = try_spec(group, table, &machine).unwrap_err();
        assert!(refusal.cause.contains(cause), "{table}: {refusal}");
    }
}

#[test]
fn a_wall_that_the_machine_lacks_is_named() {
    let confined = "exec = 'confined'";
    for (table, machine, missing) in [
        (confined, server(), &[][..]),
        ("", desk(), &[]),
        ("", Machine { landlock_abi: 0, ..server() }, &["no Landlock"]),
        (confined, container(), &["mode and times"]),
        (confined, Machine { landlock_abi: 5, ..server() }, &[]),
        (
            confined,
            Machine { landlock_abi: 5, ..desk() },
            &["mode and times", "second user", "signal"],
        ),
    ] {
        let walls = try_spec("a", table, &machine).unwrap().missing_walls;
        assert_eq!(walls.len(), missing.len(), "{walls:?}");
        assert!(walls.iter().zip(missing).all(|(wall, part)| wall.contains(part)), "{walls:?}");
    }
}

#[test]
fn only_a_native_hook_without_a_table_or_a_builtin_on_the_host_gets_more_than_is_written() {
    let manifest = Manifest::parse(b"exec = 'host'\nwrite = ['/etc/asked']").unwrap();
    let (native, builtin) = (Provider::Native("/hooks/a".into()), Provider::Builtin("a".into()));
    for (provider, table, exec, writes) in [
        (&native, None, Exec::Host, 0),
        (&native, Some("timeout = '1m'"), Exec::None, 0),
        (&builtin, None, Exec::None, 0),
        (&builtin, Some("exec = 'confined'"), Exec::Confined, 0),
        (&builtin, Some("exec = 'host'"), Exec::Host, 1),
        (&Provider::Template, Some("exec = 'host'"), Exec::Host, 0),
    ] {
        let rules: Option<Rules> = table.map(|table| toml::from_str(table).unwrap());
        let spec = spec(&"a".parse().unwrap(), rules.as_ref(), provider, &manifest, &server());
        let grant = spec.unwrap().grant;
        assert_eq!((grant.exec, grant.files.write.len()), (exec, writes), "{provider} {table:?}");
    }
}

#[test]
fn a_variable_moves_a_location_only_if_the_hook_may_see_it() {
    let manifest = "env = ['HEAT_A', 'TOKEN']\n[paths]\nHEAT_DIR = '/default'\nDIR = '/default'";
    let manifest = Manifest::parse(manifest.as_bytes()).unwrap();
    let variables = ["HEAT_DIR", "DIR"].map(|name| (name.into(), "moved".into())).into();
    let machine = Machine { variables, ..server() };
    for (group, table, inherited, locations) in [
        ("a", "", &["HEAT_A"][..], ["/default", "/start/moved"]),
        ("a", "env = ['DIR']", &["HEAT_A", "DIR"], ["/start/moved", "/start/moved"]),
        ("wasm", "", &[], ["/default", "/default"]),
    ] {
        let (group, rules) = (group.parse().unwrap(), toml::from_str(table).unwrap());
        let spec = spec(&group, Some(&rules), &Provider::Template, &manifest, &machine).unwrap();
        assert_eq!(spec.environment.inherited, inherited);
        assert!(spec.environment.locations.values().eq(locations.map(Path::new)), "{spec:?}");
    }
}

#[test]
fn exec_and_changes_decide_the_view() {
    use Changes::{Commit, Direct, Discard};
    for (table, changes, on_a_server, in_a_container) in [
        ("", Direct, ViewKind::Machine, Some(ViewKind::Machine)),
        ("exec = 'host'", Direct, ViewKind::Machine, Some(ViewKind::Machine)),
        ("exec = 'confined'", Direct, ViewKind::Private, Some(ViewKind::Machine)),
        (
            "exec = 'confined'\nread = ['/proc/1']",
            Direct,
            ViewKind::Machine,
            Some(ViewKind::Machine),
        ),
        ("exec = 'confined'\nread = ['/']", Direct, ViewKind::Machine, Some(ViewKind::Machine)),
        ("exec = 'confined'\nwrite = ['/']", Direct, ViewKind::Machine, Some(ViewKind::Machine)),
        ("exec = 'isolated'\nread = ['/']", Commit, ViewKind::RootCopy, None),
        ("changes = 'commit'", Commit, ViewKind::Copy, None),
        ("exec = 'confined'\nchanges = 'discard'", Discard, ViewKind::Copy, None),
        ("exec = 'isolated'", Commit, ViewKind::RootCopy, None),
        ("exec = 'isolated'\nchanges = 'discard'", Discard, ViewKind::RootCopy, None),
    ] {
        let spec = try_spec("a", table, &server()).unwrap();
        assert_eq!((spec.grant.changes, spec.view.kind), (changes, on_a_server), "{table}");
        assert_eq!(spec.identity == Identity::RootOfCopy, on_a_server == ViewKind::RootCopy);
        assert_eq!(spec.view.hidden.is_empty(), on_a_server == ViewKind::Machine, "{table}");
        for (machine, cause) in [(container(), "no mounts"), (desk(), "not root")] {
            match try_spec("a", table, &machine) {
                Ok(spec) => assert_eq!(Some(spec.view.kind), in_a_container, "{table}"),
                Err(refusal) => assert!(in_a_container.is_none() && refusal.cause.contains(cause)),
            }
        }
    }
}

#[test]
fn keys_that_contradict_each_other_are_refused() {
    for (table, fix) in [
        ("exec = 'host'\nchanges = 'commit'", "remove `changes`"),
        ("exec = 'host'\ncpu = '50%'", "`cpu`"),
        ("exec = 'isolated'\nchanges = 'direct'", "always has a private copy"),
        ("exec = 'isolated'\nuser = 'web'", "remove `user`"),
        ("exec = 'isolated'\nchanges = 'discard'\nprivileged_files = true", "`privileged_files`"),
        ("exec = 'confined'\ntcp = ['127.0.0.1:80']", "`tcp` needs"),
    ] {
        let loaded = crate::policy::Policy::parse(&format!("[hook.a]\n{table}"), Path::new("p"));
        assert!(loaded.unwrap().mistakes().any(|mistake| mistake.contains(fix)), "{table}");
        assert!(try_spec("a", table, &server()).unwrap_err().fix.contains(fix), "{table}");
    }
    for path in ["/sys/kernel", "/proc/sys", "/dev/vda"] {
        let refusal = try_spec("a", &format!("exec = 'isolated'\nwrite = ['{path}']"), &server());
        assert!(refusal.unwrap_err().cause.contains("has its own"), "{path}");
    }
}

#[test]
fn a_cgroup_limits_what_is_sandboxed_where_one_is_delegated() {
    use LimitedBy::{Cgroup, Polling};
    for (table, has_cgroup, limited_by, lacks_a_wall) in [
        ("exec = 'isolated'", true, Cgroup, false),
        ("exec = 'confined'\ncpu = '50%'", true, Cgroup, false),
        ("cpu = '50%'", true, Cgroup, false),
        ("exec = 'host'\nmemory = '1GiB'", true, Polling, false),
        ("exec = 'isolated'", false, Polling, false),
        ("exec = 'isolated'\ncpu = '50%'", false, Polling, true),
    ] {
        let spec = try_spec("a", table, &Machine { has_cgroup, ..server() }).unwrap();
        assert_eq!((spec.limited_by, !spec.missing_walls.is_empty()), (limited_by, lacks_a_wall));
    }
    for cpu in ["50", "'50'", "'0%'", "'half'", "'-1%'"] {
        assert!(toml::from_str::<Rules>(&format!("cpu = {cpu}")).is_err(), "{cpu}");
    }
}

#[test]
fn what_a_copy_may_commit_decides_whether_it_is_root() {
    for (table, because) in [
        ("write = ['/srv/www']", None),
        ("write = ['/etc', '/usr', '/var']", Some("root with a preview and rollback")),
        ("write = ['/']", Some("root with a preview and rollback")),
        ("write = ['/etc/cron.d']", Some("root acts on")),
        ("write = ['/srv/www']\nprivileged_files = true", Some("setuid")),
        ("write = ['/usr']\nchanges = 'discard'", None),
        ("write = ['/etc']\nchanges = 'discard'", Some("credentials")),
    ] {
        let spec = try_spec("a", &format!("exec = 'isolated'\n{table}"), &server()).unwrap();
        let found = spec.grant.amounts_to_root(&server().paths);
        assert_eq!(found.is_some(), because.is_some(), "{table}: {found:?}");
        assert!(found.unwrap_or_default().contains(because.unwrap_or_default()), "{table}");
    }
}
