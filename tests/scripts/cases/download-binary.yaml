- id: download-binary
  group: script
  inputs:
    - {name: mirror, value: "http://127.0.0.1:8000"}
  outputs: [{name: result}]
  config: |
    #!/bin/sh
    set -e
    cd /usr/local/bin
    curl --retry 3 -sSfO $mirror/ctl
    curl -sSf $mirror/ctl.sha256 | sha256sum -c
    chmod a+x ctl
    update-alternatives --install /usr/bin/ctl ctl /usr/local/bin/ctl 50
    ctl > $heat_outputs_path.result
