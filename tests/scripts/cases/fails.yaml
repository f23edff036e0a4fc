- id: fails
  group: script
  config: |
    #!/bin/bash
    set -e
    if ! grep -q '^/dev/vdb ' /proc/mounts; then
        echo "the data volume is not mounted" >&2
        exit 3
    fi
    mkdir /mnt/data/db
