- id: unit-service
  group: script
  inputs:
    - {name: port, value: "8081"}
  config: |
    #!/bin/bash -xe
    mkdir -p /srv/hello
    hostname > /srv/hello/index.html
    cat <<EOF > /etc/systemd/system/hello.service
    [Unit]
    Description=Hello
    After=network.target

    [Service]
    User=nobody
    ExecStart=/usr/bin/busybox httpd -f -p $port -h /srv/hello
    Restart=always

    [Install]
    WantedBy=multi-user.target
    EOF
    systemctl daemon-reload
    systemctl enable hello.service
    systemctl start hello.service
    systemctl is-active hello.service
