use super::*;

fn check(granted: &[&str], line: &str) -> Result<String, Refusal> {
    let granted = Services(granted.iter().map(|one| one.to_string().try_into().unwrap()).collect());
    let request = Request(line.split_whitespace().map(String::from).collect());
    granted.check(&request).map(|call| call.arguments().join(" "))
}

#[test]
fn the_calls_of_debians_scripts_and_of_puppet_are_understood() {
    for (line, sent) in [
        ("--system daemon-reload", "--system daemon-reload --"),
        ("--no-ask-password daemon-reload", "--no-ask-password daemon-reload --"),
        ("--quiet start nginx.service app-1", "--quiet start -- nginx.service app-1.service"),
        ("--no-pager --no-block reload nginx", "--no-pager --no-block reload -- nginx.service"),
        ("is-active --quiet sysinit.target", "--quiet is-active -- sysinit.target"),
        ("-p LoadState show nginx", "--property=LoadState show -- nginx.service"),
        ("show --value --property Type nginx", "--value --property=Type show -- nginx.service"),
        ("status -ln5 nginx", "--full --lines=5 status -- nginx.service"),
        ("--no-legend list-units user@*", "--no-legend list-units -- user@*"),
        ("list-unit-files --type service --all", "--all --type=service list-unit-files --"),
        ("enable --now -- nginx", "--now enable -- nginx.service"),
        ("--version", "--version list-units --"),
    ] {
        assert_eq!(check(&["nginx", "app-*"], line).as_deref(), Ok(sent));
    }
}

#[test]
fn other_units_verbs_and_flags_are_refused() {
    let systemctl = |what: &str| Refusal::Systemctl(what.into());
    for (line, refusal) in [
        ("stop nginx ssh", Refusal::Unit("ssh.service".into())),
        ("enable nginx.socket", Refusal::Unit("nginx.socket".into())),
        ("stop app-*", systemctl("app-*")),
        ("enable /tmp/app-1.service", systemctl("/tmp/app-1.service")),
        ("link app-1", systemctl("link")),
        ("reboot", systemctl("reboot")),
        ("show-environment", systemctl("show-environment")),
        ("reset-failed", systemctl("reset-failed and no unit")),
        ("-H other start nginx", systemctl("-H")),
        ("start --job-mode=isolate nginx", systemctl("--job-mode=isolate")),
        ("start -- --user", systemctl("--user")),
        ("show -p a=b nginx", systemctl("-p")),
    ] {
        assert_eq!(check(&["nginx", "app-*"], line), Err(refusal), "{line}");
    }
    assert_eq!(check(&[], "daemon-reload"), Err(Refusal::Ungranted("daemon-reload".into())));
}

#[test]
fn a_query_of_other_units_gets_only_their_state() {
    for (line, sent) in [
        ("show -p Environment,SubState ssh", "--property=SubState,None show -- ssh.service"),
        ("show -p Environment", "--property=None show --"),
        ("show -p Environment app-*", "--property=None show -- app-*"),
        ("status -n 50 nginx ssh", "--lines=0 status -- nginx.service ssh.service"),
    ] {
        assert_eq!(check(&["nginx", "app-*"], line).as_deref(), Ok(sent));
    }
}
