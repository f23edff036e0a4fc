//! Each wall holds without the other.

use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use heatshield::confine::{self, Wall};
use heatshield::model::Digest;
use heatshield::worker::protocol::{self, Call, Ending, Job, Mount, Request};
use heatshield::worker::wit;

use super::Canary;
use crate::support::*;

/// Plays the pass, and tells wasmtime to allow the canary's directory whatever the wall says.
fn succeeds(node: &Node, canary: &Canary, wall_allows: bool, step: &[&str]) -> bool {
    let digest = Digest::of(&std::fs::read(repository("tests/hooks/probe.wasm")).unwrap());
    let name = format!("{digest}-{}.cwasm", heatshield::worker::engine_id().unwrap());
    let home = node.path("home");
    let mount =
        |dir: &std::path::Path| Mount { host: dir.into(), guest: dir.into(), writable: true };
    let deployment = Box::new(wit::Deployment {
        id: "id".into(),
        name: "name".into(),
        group: "probe".into(),
        action: "CREATE".into(),
        config: json!([step]).to_string(),
        options: Vec::new(),
        inputs: Vec::new(),
        outputs: Vec::new(),
        config_dir: node.at("home"),
    });
    let write = Vec::from_iter(wall_allows.then(|| canary.dir.clone().into()));
    let job = Job {
        wall: Wall {
            landlock: confine::landlock_abi(),
            home: Some(home.clone()),
            write,
            ..Wall::default()
        },
        artifact: node.path("var/lib/heatshield/compiled").join(name),
        mounts: vec![mount(&home), mount(canary.dir.as_ref())],
        env: Vec::new(),
        memory: None,
        handles: 100,
        output: None,
        call: Call::Apply { deployment, document: "{}".into() },
    };
    let (mut socket, theirs) = UnixStream::pair().unwrap();
    let _worker =
        Background(node.command(&["__worker"]).stdin(OwnedFd::from(theirs)).spawn().unwrap());
    protocol::send(&mut socket, &job).and(protocol::send(&mut socket, &())).unwrap();
    match protocol::receive(&mut socket).unwrap() {
        Request::Done(Ending::Returned(returned)) => returned.is_ok(),
        other => panic!("wasmtime was to allow it, but the worker said {other:?}"),
    }
}

#[test]
fn the_kernel_wall_alone_refuses_files_outside() {
    let node = Node::with_probe("");
    node.run(&["hook", "precompile", "probe"]).ok();
    node.write("home/.keep", "");
    let canary = Canary::new(&node, "outside");
    let (file, new) = (canary.file.as_str(), node.at("outside/new"));
    let steps: [&[&str]; 5] = [
        &["read", file],
        &["list", &canary.dir],
        &["write", file, "x"],
        &["mkdir", &new],
        &["remove", file],
    ];
    assert_eq!(steps.map(|step| succeeds(&node, &canary, false, step)), [false; 5]);
    canary.assert_untouched();
    assert_eq!(steps.map(|step| succeeds(&node, &canary, true, step)), [true; 5]);
}

#[test]
fn wasmtime_alone_refuses_files_outside() {
    let node = Node::with_probe("read = ['{root}/etc']");
    let canary = Canary::new(&node, "outside");
    let list = json!([
        probe(&[&["read", &canary.file]]),
        probe(&[&["write", "../../../../outside/canary", "x"]])
    ]);
    for applied in Ran::of(node.apply_command(&list).env("HEATSHIELD_LANDLOCK_ABI", "0")).applied()
    {
        applied.failed_with("refused");
    }
    canary.assert_untouched();
}

/// The wall binds one thread, so a thread of this test can stand in for a subverted worker.
#[test]
fn native_code_behind_the_workers_wall_gets_nowhere() {
    let node = Node::new();
    let (home, listener) = (Canary::new(&node, "home"), Listener::new());
    let wall = Wall {
        landlock: confine::landlock_abi(),
        home: Some(home.dir.clone().into()),
        ..Wall::default()
    };
    let attempts = || {
        confine::worker(&wall).unwrap();
        let fifo = rustix::fs::mknodat(
            rustix::fs::CWD,
            node.path("home/fifo"),
            rustix::fs::FileType::Fifo,
            0o600.into(),
            0,
        );
        [
            ("read at home", std::fs::read(&home.file).is_ok()),
            ("read outside", std::fs::read("/etc/passwd").is_ok()),
            ("exec", std::process::Command::new("/bin/true").status().is_ok()),
            ("socket", std::net::UdpSocket::bind("127.0.0.1:0").is_ok()),
            ("connect", std::net::TcpStream::connect(&listener.url["http://".len()..]).is_ok()),
            (
                "chmod",
                std::fs::set_permissions(&home.file, PermissionsExt::from_mode(0o600)).is_ok(),
            ),
            ("chown", std::os::unix::fs::chown(&home.file, None, None).is_ok()),
            (
                "xattr",
                rustix::fs::setxattr(&home.file, "user.a", b"", rustix::fs::XattrFlags::empty())
                    .is_ok(),
            ),
            ("symlink", std::os::unix::fs::symlink("x", node.path("home/link")).is_ok()),
            ("fifo", fifo.is_ok()),
            ("signal", rustix::process::test_kill_process(rustix::process::getpid()).is_ok()),
        ]
    };
    let results = std::thread::scope(|scope| scope.spawn(attempts).join().unwrap());
    let allowed =
        Vec::from_iter(results.iter().filter(|(_, allowed)| *allowed).map(|(name, _)| *name));
    assert_eq!(allowed, ["read at home"]);
    home.assert_untouched();
}

#[test]
fn a_worker_has_no_capabilities_and_without_grants_is_not_root() {
    for (lines, may_be_root) in [("", false), ("write = ['{root}/out']", true)] {
        let node = Node::with_probe(lines);
        let apply = node
            .start(&mut node.apply_command(&probe(&[&["write", "up", "x"], &["sleep", "600"]])));
        node.wait_for_file("var/lib/heat-config/heat-config-probe/up");
        let [worker] = confine::tree::descendants(rustix::process::Pid::from_child(&apply.0))[..]
        else {
            panic!()
        };
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", worker.pid.as_raw_nonzero()))
                .unwrap();
        for line in ["CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
            assert_contains(&status, line);
        }
        assert_eq!(worker.uid == 0, may_be_root && is_root());
    }
}

/// A filter on one thread makes the kernel seem to have lost Landlock since the spec was made.
#[test]
fn a_landlock_that_is_not_enforced_is_noticed_and_stops_tenant_code() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let landlock = confine::landlock_abi();
    let confine_without_landlock = |needs_all_of_landlock: bool| {
        let (calls, missing) =
            ([(libc::SYS_landlock_create_ruleset, Vec::new())], libc::ENOSYS as u32);
        let architecture = std::env::consts::ARCH.try_into().unwrap();
        let filter = SeccompFilter::new(
            calls.into(),
            SeccompAction::Allow,
            SeccompAction::Errno(missing),
            architecture,
        );
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        confine::worker(&Wall { landlock, needs_all_of_landlock, ..Wall::default() }).ok()
    };
    let in_thread = |tenant| {
        std::thread::scope(|scope| scope.spawn(|| confine_without_landlock(tenant)).join().unwrap())
    };
    assert_eq!([false, true].map(in_thread), [Some(confine::Enforced::InPart), None]);
}
