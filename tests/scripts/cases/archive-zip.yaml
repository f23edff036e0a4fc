- id: archive-zip
  group: script
  inputs:
    - {name: mirror, value: "http://127.0.0.1:8000"}
  config: |
    #!/bin/bash
    tmp=$(mktemp -d)
    trap "rm -rf $tmp" EXIT
    wget -O $tmp/site.zip $mirror/site.zip || exit 1
    unzip -o $tmp/site.zip -d $tmp
    mkdir -p /var/www
    rm -rf /var/www/site
    mv $tmp/site /var/www/site
    find /var/www/site -type f -exec chmod 644 {} \;
