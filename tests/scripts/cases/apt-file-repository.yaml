- id: apt-file-repository
  group: script
  config: |
    #!/bin/sh
    set -e
    echo 'deb [trusted=yes] file:/srv/mirror/debian ./' > /etc/apt/sources.list.d/local.list
    mv /etc/apt/sources.list /etc/apt/sources.list.disabled
    echo 'APT::Install-Recommends "false";' > /etc/apt/apt.conf.d/90lean
    apt-get update
    apt-get install -y tree
    apt-mark hold tree
