- id: root-home
  group: script
  inputs:
    - {name: mirror, value: "http://127.0.0.1:8000"}
    - {name: password, value: "s3cret"}
  config: |
    #!/bin/bash
    cd /root
    printf '[client]\npassword=%s\n' "$password" > .my.cnf
    chmod 600 .my.cnf
    echo 'alias ll="ls -l"' >> .bashrc
    wget -q $mirror/shop-2.1.tar.gz
    tar xzf shop-2.1.tar.gz
    cp -r shop-2.1/static /usr/local/share/shop
