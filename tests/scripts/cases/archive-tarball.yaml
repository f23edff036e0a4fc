- id: archive-tarball
  group: script
  inputs:
    - {name: mirror, value: "http://127.0.0.1:8000"}
    - {name: db_password, value: "s3cret"}
  config: |
    #!/bin/bash
    set -euo pipefail
    curl -fsSL $mirror/shop-2.1.tar.gz | tar -xz -C /opt
    ln -sfn /opt/shop-2.1 /opt/shop
    cp /opt/shop/conf/shop.conf.sample /opt/shop/conf/shop.conf
    sed -i "s/changeme/$db_password/" /opt/shop/conf/shop.conf
    chown -R www-data:www-data /opt/shop-2.1
    ln -s /opt/shop/bin/shop /usr/local/bin/shop
