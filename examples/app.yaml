heat_template_version: 2021-04-16
description: A service with an account of its own, in two steps. The second takes an output of the first.

parameters:
  # Only the server needs these two, so `apply` and `plan` do not ask for them.
  image: {type: string}
  flavor: {type: string}
  port:
    type: number
    default: 8080
    constraints:
      - range: {min: 1024, max: 65535}

resources:
  server:
    type: OS::Nova::Server
    properties:
      image: {get_param: image}
      flavor: {get_param: flavor}
      user_data_format: SOFTWARE_CONFIG

  account_config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      outputs: [{name: uid}]
      config: |
        #!/bin/sh
        set -eu
        id app > /dev/null 2>&1 || useradd --system --home-dir /var/lib/app --shell /usr/sbin/nologin app
        install -d -o app -g app -m 750 /var/lib/app
        printf %s "$(id -u app)" > "$heat_outputs_path.uid"

  account:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: account_config}

  service_config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      inputs:
        - {name: uid}
        - {name: port, type: Number}
      config: |
        #!/bin/sh
        set -eu
        mkdir -p /etc/app
        echo "PORT=$port" > /etc/app/app.conf
        cat > /etc/systemd/system/app.service << EOF
        [Service]
        User=$uid
        EnvironmentFile=/etc/app/app.conf
        ExecStart=/usr/bin/python3 -m http.server --bind 127.0.0.1 --directory /var/lib/app \$PORT

        [Install]
        WantedBy=multi-user.target
        EOF
        systemctl daemon-reload
        systemctl enable app.service
        systemctl restart app.service

  service:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: service_config}
      input_values:
        uid: {get_attr: [account, uid]}
        port: {get_param: port}
