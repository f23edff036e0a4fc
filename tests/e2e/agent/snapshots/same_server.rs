//! A server that only looks like a copy keeps its state.

use super::*;

#[test]
fn the_operator_may_say_that_it_is_the_same_server() {
    let (node, original, unsent) = used_disk();
    Server::new().write_id(&node);
    does_nothing(&node, &original, "heatshield same-server");
    node.run(&["same-server"]).ok();
    goes_on_as(&original, &node, &unsent);

    Server::new().boot(&node);
    assert_contains(node.run(&["same-server"]).stderr, "this is a new one");
}

#[test]
fn the_same_server_keeps_its_state_through_what_only_looks_like_a_copy() {
    let changes: [fn(&Node, &Server); 7] = [
        // A rebuild from its own snapshot, or `cloud-init clean` and a reboot.
        |node, server| server.boot(node),
        |node, _| _ = node.write(INSTANCE_ID, "iid-datasource-none\n"),
        |node, _| fs::remove_dir_all(node.path("var/lib/cloud")).unwrap(),
        |node, _| _ = node.write(BOOT_DATA, "{\"os-coll"),
        |node, _| _ = node.write(BOOT_DATA, node.read(BOOT_DATA).replace("sesame", "renewed")),
        |node, _| _ = node.write(RECORD, "\0\0"),
        |node, _| fs::remove_file(node.path(RECORD)).unwrap(),
    ];
    let (node, original, _) = used_disk();
    for change in changes {
        change(&node, &original);
        node.agent_once();
        assert_eq!((node.read("runs"), recorded(&node)), ("original\nlater\n".into(), 2));
    }
    assert!(!node.path(ASIDE).exists());
}

#[test]
fn an_image_whose_builder_had_no_way_to_heat_is_in_no_doubt() {
    let (node, server) = (Node::new(), Server::new());
    Server::new().write_id(&node);
    node.agent_once();
    server.write_id(&node);
    node.poll(&server.url());
    node.agent_once();
    assert_eq!(server.requests(), 1);
}

#[test]
fn a_server_that_heat_has_moved_keeps_all_through_a_rebuild_and_an_upgrade() {
    let (node, original, unsent) = used_disk();
    let moved = Server { id: original.id.clone(), ..Server::new() };
    // The journal is no evidence on a server whose id is not the one that Heat names.
    Server::new().write_id(&node);
    node.run(&["same-server"]).ok();
    original.offer(moved.settings(), &[&unsent]);
    moved.offer(moved.settings(), &[&unsent]);
    node.agent_once();
    let changes: [fn(&Node, &Server); 4] = [
        |node, moved| moved.write_boot_data(node),
        |node, _| lose(node, &[RECORD]),
        |node, _| lose(node, &[BOOT_DATA, CLOUD_BOOT_DATA]),
        |node, _| lose(node, &[RECORD]),
    ];
    for change in changes {
        change(&node, &moved);
        node.agent_once();
        assert!(!node.path(ASIDE).exists());
    }
    assert_contains(node.read(SETTINGS), &moved.url());
    assert_eq!((node.read("runs"), recorded(&node)), ("original\n".into(), 1));
}

#[test]
fn a_server_that_its_operator_points_at_a_proxy_keeps_all() {
    let ((node, original, unsent), proxy) = (used_disk(), Server::new());
    proxy.offer(original.settings(), &[&unsent]);
    let own = format!("[request]\nmetadata_url = {}", proxy.url());
    node.write("etc/os-collect-config.conf.d/proxy.conf", own);
    for lost in [&[][..], &[RECORD], &[BOOT_DATA, CLOUD_BOOT_DATA]] {
        lose(&node, lost);
        node.agent_once();
        assert!(!node.path(ASIDE).exists(), "{lost:?}");
    }
    assert_eq!((node.read("runs"), proxy.requests() > 0), ("original\n".into(), true));
}

#[test]
fn a_new_address_makes_no_copy_of_a_server_that_had_no_boot_data_or_no_settings_from_heat() {
    for had_boot_data in [false, true] {
        let (node, server, proxy) = (Node::new(), Server::new(), Server::new());
        server.write_id(&node);
        if had_boot_data {
            server.write_boot_data(&node);
        } else {
            server.offer(server.settings(), &[]);
        }
        node.poll(&server.url());
        node.agent_once();
        lose(&node, &[BOOT_DATA, CLOUD_BOOT_DATA]);
        node.poll(&proxy.url());
        node.agent_once();
        assert_eq!((proxy.requests(), node.path(ASIDE).exists()), (1, false));
    }
}

#[test]
fn a_local_file_may_say_whose_the_cache_is() {
    let (node, original, unsent) = used_disk();
    lose(&node, &[BOOT_DATA, CLOUD_BOOT_DATA]);
    node.settings("command = os-refresh-config\ncollectors = request, local");
    node.write(LOCAL, json!({"os-collect-config": original.settings()}).to_string());
    goes_on_as(&original, &node, &unsent);
}
