//! A group with no built-in, such as `kubelet`, runs the image's own hook through the shim.

use crate::support::*;

#[test]
fn a_native_kubelet_hook_gets_its_deployment_and_decides_the_result() {
    let (node, heat) = (Node::new(), Listener::new());
    let result =
        json!({"deploy_stdout": "waiting", "deploy_stderr": "no web", "deploy_status_code": 1});
    let hook = format!("#!/bin/sh\ncat > {}\necho log >&2\necho '{result}'\n", node.at("stdin"));
    node.write_program("var/lib/heat-config/hooks/kubelet", &hook);

    let pod = deployment("kubelet", json!({"containers": [{"name": "web", "image": "nginx"}]}))
        .with("options", json!({"poll_period": 0.5}))
        .signalling(&heat);
    node.deploy(pod.clone()).failed_with("no web");
    assert_eq!(serde_json::from_str::<Value>(&node.read("stdin")).unwrap(), pod);
    assert_eq!(heat.signals(), [result]);
}
