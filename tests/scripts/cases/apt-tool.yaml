- id: apt-tool
  group: script
  config: |
    #!/bin/bash -ex
    export DEBIAN_FRONTEND=noninteractive
    apt-get update
    apt-get install -y jq
    echo '{"ok": true}' | jq .ok
