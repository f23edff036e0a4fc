use super::granting;
use crate::offline::apply_offline;
use crate::support::*;

const PLAYBOOK: &str = r#"
- hosts: localhost
  connection: local
  gather_facts: false
  tasks:
  - copy:
      dest: "{{ heat_outputs_path }}.result"
      content: "{{ greeting }} {{ ports[0] + 1 }}"
  - fail: {msg: as asked}
    tags: [broken]
"#;

#[test]
fn ansible_runs_a_playbook_with_inputs_tags_and_outputs() {
    let playbook = || {
        deployment("ansible", PLAYBOOK)
            .with_input("greeting", "hé 😀")
            .with_input("ports", json!([80]))
    };
    let list = json!([playbook().with("options", json!({"skip_tags": "broken"})), playbook()]);
    let node = granting("ansible");
    let applied = Ran::of(&mut apply_offline(&node, &list)).applied();
    assert_eq!(applied[0].complete()["result"], "hé 😀 81");
    assert_eq!(applied[1].signal()["deploy_status_code"], 2);
    assert_contains(applied[1].text("deploy_stdout"), "as asked");
}
