- id: dpkg-download
  group: script
  inputs:
    - {name: mirror, value: "http://127.0.0.1:8000"}
  config: |
    #!/bin/bash -e
    cd /tmp
    wget -q $mirror/tree.deb
    dpkg -i tree.deb
    rm tree.deb
