//! A crash at every step. strace kills the process as it makes its Nth call of one kind, for each
//! kind of call that changes a file, and each N.

use super::*;

/// A name that this architecture lacks is skipped, by its `?`.
const CALLS: [&str; 8] = [
    "renameat2",
    "?rename,?renameat",
    "fsync",
    "?unlink",
    "unlinkat",
    "?mkdir,mkdirat",
    "fchown",
    "fchmod",
];

const FIRST: &str = "echo old >conf; echo old >gone; mkdir -p tree/in dir; echo old >tree/in/file";
/// Both batches change `conf` and `gone`, so the order of going back matters.
const CHANGE: &str = "echo half >conf; rm gone; chown 33 dir; chmod 700 dir
    systemctl restart app
    echo new >conf; echo new >gone; rm -r tree; mkdir added; echo new >added/file";

fn server() -> Server {
    let server = Server::new();
    server.directly(FIRST);
    server.write("units/app.service.active", "");
    server
}

/// Has `attempt` run a command that crashes, at each point in turn. It gets a way to wrap the
/// command, which returns whether that crashed.
fn at_every_step(attempt: impl Fn(&Server, &dyn Fn(Command) -> bool, &str) -> bool + Sync) {
    let mut crashes = 0;
    for calls in CALLS {
        for count in 1.. {
            let server = server();
            let crash = |command: Command| {
                let mut strace = server.with_units(server.program("strace"));
                strace.args(["-o", "/dev/null", "-e", &format!("trace={calls}"), "-e"]);
                strace.arg(format!("inject={calls}:signal=KILL:when={count}"));
                Ran::of(strace.arg(command.get_program()).args(command.get_args())).code == -1
            };
            if !attempt(&server, &crash, &format!("at call {count} of {calls}")) {
                break;
            }
            server.assert_settled();
            crashes += 1;
        }
    }
    assert!(crashes > 20, "it crashed only {crashes} times");
}

fn last_start(server: &Server) -> Option<String> {
    server.unit_changes().into_iter().rfind(|line| line.contains("start"))
}

#[test]
fn after_a_crash_in_a_commit_the_files_are_all_old_or_all_new_and_heat_is_told_which() {
    let (old, new) = (server().tree(), server());
    new.directly(CHANGE);
    let answers = std::sync::Mutex::new(std::collections::HashSet::new());
    at_every_step(|server, crash, when| {
        let heat = Listener::new();
        let deployment = server.script(CHANGE).signalling(&heat);
        let has_crashed = crash(server.apply_command(&deployment));
        let again = server.deploy(&deployment);
        let codes = Vec::from_iter(heat.signals().iter().map(|one| one["deploy_status_code"] == 0));
        assert!(!codes.is_empty() && codes.iter().all(|one| *one == codes[0]), "{when}: {codes:?}");
        assert_same(&server.tree(), &if codes[0] { new.tree() } else { old.clone() }, when);
        if codes[0] {
            server.run(&["undo", &deployment.id()]).ok();
            assert_same(&server.tree(), &old, when);
        }
        assert!(last_start(server).is_none_or(|line| line.ends_with(" old")), "{when}");
        if has_crashed {
            answers.lock().unwrap().insert(again.status().to_owned());
        }
        has_crashed
    });
    // It ran afresh, was rolled back, or had been committed.
    assert_eq!(answers.into_inner().unwrap().len(), 3);
}

#[test]
fn after_a_crash_in_a_rollback_the_files_are_all_old() {
    let old = server().tree();
    at_every_step(|server, crash, when| {
        let heat = Listener::new();
        let lines = format!("{CHANGE}\nsystemctl start app2\nexit 3");
        let deployment = server.script(&lines).signalling(&heat);
        let has_crashed = crash(server.apply_command(&deployment));
        server.run(&["recover"]).ok();
        assert_same(&server.tree(), &old, when);
        assert!(last_start(server).is_none_or(|line| line.ends_with("app.service old")), "{when}");
        assert!(!server.path("units/app2.service.active").exists(), "{when}");
        server.deploy(&deployment);
        assert_ne!(heat.wait_for_signal("")["deploy_status_code"], 0, "{when}");
        has_crashed
    });
}

#[test]
fn after_a_crash_in_an_undo_the_files_are_all_old_or_all_new() {
    let old = server().tree();
    at_every_step(|server, crash, when| {
        let applied = server.isolated(CHANGE);
        let new = server.tree();
        let has_crashed = crash(server.command(&["undo", id_of(&applied)]));
        server.run(&["recover"]).ok();
        if server.tree() == new {
            server.run(&["undo", id_of(&applied)]).ok();
        }
        assert_same(&server.tree(), &old, when);
        assert_eq!(last_start(server).unwrap(), "restart app.service old", "{when}");
        has_crashed
    });
}

/// Leaves a deployment that has passed a checkpoint, and whose pass is dead.
fn interrupted(server: &Server, lines: &str) -> Value {
    let deployment = server.script(&format!("{lines}\nsystemctl restart app\nsleep 600"));
    let pass = server.with_units(server.apply_command(&deployment)).spawn().map(Background);
    wait_until("the checkpoint", || last_start(server).is_some());
    drop(pass);
    deployment
}

#[test]
fn cancel_rolls_back_an_interrupted_run_before_it_answers() {
    let server = server();
    let deployment = interrupted(&server, "echo new >conf");
    assert_eq!(server.read("srv/conf"), "new\n");
    server.run(&["cancel", &deployment.id()]).ok();
    assert_eq!(server.read("srv/conf"), "old\n");
    server.assert_settled();
}

#[test]
fn a_rollback_that_fails_is_reported_and_holds_up_only_its_own_paths() {
    let server = server();
    let deployment = interrupted(&server, "echo new >tree/in/file");
    server.directly("mv tree/in ../elsewhere; ln -s ../../elsewhere tree/in");
    server.deploy(&deployment).failed_with("the rollback failed: failed to put back");
    assert_eq!(server.read("elsewhere/file"), "new\n");
    assert_eq!(server.run(&["recover"]).code, 1);
    server.isolated("echo other >conf").complete();
    server
        .isolated("rm tree/in; mkdir tree/in; echo x >tree/in/file")
        .failed_with("still to be put back");

    server.directly("rm tree/in; mv ../elsewhere tree/in");
    server.run(&["recover"]).ok();
    assert_eq!(server.read("srv/tree/in/file"), "old\n");
}

#[test]
fn recovery_keeps_what_others_wrote_since_the_crash_and_says_where() {
    let server = server();
    let deployment = interrupted(&server, "echo new >conf");
    server.directly("echo wen >conf");
    let applied = server.deploy(&deployment);
    assert_eq!(server.read("srv/conf"), "old\n");
    let [conf] = &server.displaced()[..] else { panic!("{:?}", server.displaced()) };
    applied.failed_with(conf);
    assert_eq!(fs::read_to_string(conf).unwrap(), "wen\n");
    server.assert_settled();
}
