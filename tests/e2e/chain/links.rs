use super::*;

#[test]
fn every_link_leads_to_its_program() {
    let node = Node::new();
    for _ in 0..2 {
        node.run(&["links", "bin", "--hook", "script"]).ok();
    }
    let said = |name: &str, args: &[&str]| {
        let ran = Ran::of(node.program(node.path("bin").join(name)).args(args));
        ran.stdout + &ran.stderr
    };
    let programs = [
        ("os-collect-config", &["--print-cachedir", "local"][..], "var/lib/os-collect-config"),
        ("os-refresh-config", &["--print-phases"], "pre-configure\tconfigure"),
        ("os-apply-config", &["--print-templates"], TEMPLATES),
        ("os-config-applier", &["--print-templates"], TEMPLATES),
        ("55-heat-config", &[], "No config file"),
        ("heat-config-notify", &[], "Usage: heat-config-notify"),
        ("heat-config-rebuild-deployed", &[], "no list of `deployments`"),
        ("50-heat-config-docker-cmd", &[], "heat-config/heat-config"),
        ("50-heat-config-docker-compose", &[], "heat-config/heat-config"),
        ("hooks/script", &[], "stdin must hold one deployment"),
    ];
    for (name, args, expected) in programs {
        assert_contains(said(name, args), expected);
    }
    assert_eq!(std::fs::read_dir(node.path("bin")).unwrap().count(), programs.len());
}

#[test]
fn another_program_is_replaced_only_by_force() {
    let node = Node::new();
    node.write("bin/heat-config-notify", "theirs");
    assert_contains(node.run(&["links", "bin"]).stderr, "--force");
    assert_eq!(node.read("bin/heat-config-notify"), "theirs");
    assert!(!node.path("bin/os-collect-config").exists());

    node.run(&["links", "bin", "--force"]).ok();
    assert!(node.path("bin/heat-config-notify").is_symlink());
}

#[test]
fn an_unknown_hook_writes_nothing() {
    let node = Node::new();
    let ran = node.run(&["links", "bin", "--hook", "../script"]);
    assert_eq!(ran.code, 2);
    assert_contains(ran.stderr, "there is no built-in hook");
    assert!(!node.path("bin").exists());
}

#[test]
fn links_within_an_image_hold_wherever_it_is_mounted() {
    let node = Node::new();
    let binary = node.at("usr/bin/heatshield");
    Ran::of(Command::new("install").args(["-D", BINARY, &binary])).ok();
    Ran::of(node.program(binary).args(["links", "usr/sbin"])).ok();
    let target = node.path("usr/sbin/os-apply-config").read_link().unwrap();
    assert_eq!(target.to_str(), Some("../../usr/bin/heatshield"));
}
