heat_template_version: 2021-04-16
description: Scripts that start a service, restart and upgrade the agent, reboot the server, and run confined.

resources:
  server:
    type: OS::Heat::DeployedServer
    properties:
      software_config_transport: POLL_SERVER_HEAT

  restart_config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      config: |
        #!/bin/sh -e
        sleep infinity &
        echo $! >/run/service.pid
        old=$(systemctl show --value -p MainPID heatshield)
        systemctl restart os-collect-config
        test "$(systemctl show --value -p MainPID heatshield)" != "$old"
        grep -E '^(Uid|NoNewPrivs):' /proc/self/status | tr -d '\t' | paste -s -d ' '
  restart:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: restart_config}

  reboot_config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      config: |
        #!/bin/sh -e
        if [ -e /run/service.pid ]; then
            dpkg --install /root/heatshield_*.deb  # restarts the agent
            echo "$(cat "/proc/$(cat /run/service.pid)/comm") survived" >>/var/tmp/boots
            exit 194
        fi
        cat /var/tmp/boots
  reboot:
    type: OS::Heat::SoftwareDeployment
    depends_on: restart
    properties:
      server: {get_resource: server}
      config: {get_resource: reboot_config}

  confined_config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: lab-script
      config: |
        #!/bin/sh
        id -un
  confined:
    type: OS::Heat::SoftwareDeployment
    depends_on: reboot
    properties:
      server: {get_resource: server}
      config: {get_resource: confined_config}

outputs:
  restart:
    value: {get_attr: [restart, deploy_stdout]}
  reboot:
    value: {get_attr: [reboot, deploy_stdout]}
  confined:
    value: {get_attr: [confined, deploy_stdout]}
