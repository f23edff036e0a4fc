//! Kills the agent at random moments while Heat fails at random.
//!
//! `HEATSHIELD_CRASH_RUNS` and `HEATSHIELD_CRASH_SEED` set the length and the seed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::kill_process;

use crate::support::*;

#[derive(Default)]
struct Heat {
    listed: Vec<Value>,
    /// For each id, the first run in which it was no longer listed.
    replaced: HashMap<String, u64>,
    /// The id, the run that sent it, the body, and whether it was taken.
    signals: Vec<(String, u64, Value, bool)>,
    is_reliable: bool,
}

/// Acts as the agent's proxy, since the proxy's user name can tell which run a request is from.
fn serve(heat: Arc<Mutex<Heat>>, mut random: fastrand::Rng) -> Listener {
    Listener::answering(move |request| {
        let mut heat = heat.lock().unwrap();
        let works = heat.is_reliable || random.u8(..4) > 0;
        if request.method == "POST" {
            let user = BASE64_STANDARD
                .decode(&request.header("Proxy-Authorization").unwrap()["Basic ".len()..]);
            let run =
                String::from_utf8(user.unwrap()).unwrap().trim_end_matches(":x").parse().unwrap();
            heat.signals.push((
                request.path.rsplit('/').next().unwrap().into(),
                run,
                request.json(),
                works,
            ));
        }
        Answer {
            status: if works { 200 } else { 503 },
            ..Answer::body(json!({"deployments": heat.listed}).to_string())
        }
    })
}

#[test]
fn no_result_is_lost_no_hook_runs_twice_and_no_false_or_stale_result_is_sent() {
    let (runs, seed) = (setting("HEATSHIELD_CRASH_RUNS", 40), setting("HEATSHIELD_CRASH_SEED", 1));
    let mut random = fastrand::Rng::with_seed(seed);
    let heat = Arc::new(Mutex::new(Heat { is_reliable: true, ..Heat::default() }));
    let (node, proxy) = (Node::with_policy(HOST_SCRIPTS), serve(heat.clone(), random.fork()));
    node.poll("http://127.0.0.1:1/metadata");
    let agent = |run: u64| {
        let mut agent = node.command(&["agent", "--once"]);
        node.start(agent.env("http_proxy", proxy.url.replace("//", &format!("//{run}:x@"))))
    };
    let add = |id: String, status: u8| {
        let (started, ended) = (node.at("started"), node.at("ended"));
        let lines = format!(
            "echo {id} >> {started}; sleep 0.02; printf {id} > $heat_outputs_path.result; echo {id} {status} >> {ended}; exit {status}"
        );
        let url = format!("http://127.0.0.1:1/signal/{id}");
        heat.lock()
            .unwrap()
            .listed
            .push(script(&lines).with("id", id).with_input("deploy_signal_id", url));
    };

    let mut whole_run = Duration::ZERO;
    for run in 0..runs {
        // Every so often, see how long an undisturbed run takes on this machine just now.
        if run % 20 == 0 {
            add(format!("timed-{run}"), 0);
            node.run(&["hook", "precompile", "script"]).ok();
            heat.lock().unwrap().is_reliable = true;
            let started = Instant::now();
            agent(run).0.wait().unwrap();
            whole_run = started.elapsed();
            heat.lock().unwrap().is_reliable = false;
        }
        if random.u8(..3) == 0 {
            let mut heat = heat.lock().unwrap();
            let replaced = heat.listed.pop().unwrap().id();
            heat.replaced.insert(replaced, run + 1);
        }
        add(format!("run-{run}"), if random.u8(..4) == 0 { 3 } else { 0 });

        let running = agent(run + 1);
        std::thread::sleep(whole_run.mul_f64(random.f64()));
        // A power cut, or the death of one process: the agent, the pass or the script.
        match random.choice(node.processes()).filter(|_| random.bool()) {
            Some(victim) => _ = kill_process(victim, rustix::process::Signal::KILL),
            None => node.kill_everything(),
        }
        wait_until("the survivors to end", || node.processes().is_empty());
        drop(running);
    }
    heat.lock().unwrap().is_reliable = true;
    assert!(agent(runs + 1).0.wait().unwrap().success());

    let heat = heat.lock().unwrap();
    let (started, ended) = (node.read("started"), node.read("ended"));
    let started: Vec<&str> = started.lines().collect();
    assert_eq!(
        started.len(),
        started.iter().collect::<std::collections::HashSet<_>>().len(),
        "a hook ran twice"
    );
    let mut bodies = HashMap::new();
    for (id, run, body, _) in &heat.signals {
        assert!(
            heat.replaced.get(id).is_none_or(|since| run < since),
            "{id} was stale in run {run}"
        );
        assert_eq!(*bodies.entry(id).or_insert(body), body, "{id} had two results");
        if body["deploy_status_code"] == 0 {
            assert!(
                ended.lines().any(|line| line == format!("{id} 0")) && body["result"] == *id,
                "false success: {id}"
            );
        }
    }
    for id in heat.listed.iter().map(Edit::id) {
        assert!(
            heat.signals.iter().any(|(sent, _, _, taken)| *sent == id && *taken),
            "{id} was never answered"
        );
    }
    let interrupted =
        bodies.values().filter(|body| body.to_string().contains("interrupted")).count();
    println!(
        "{runs} runs, seed {seed}: {} results, {interrupted} of them interruptions, {} ids replaced",
        bodies.len(),
        heat.replaced.len()
    );
}
