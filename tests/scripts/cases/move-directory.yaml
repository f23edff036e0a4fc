- id: move-directory
  group: script
  config: |
    #!/bin/bash
    set -e
    mkdir -p /mnt/storage
    mv /home/debian /mnt/storage/
    ln -s /mnt/storage/debian /home/debian
    cp /etc/fstab /etc/fstab.$(date +%Y%m%d)
    echo '/dev/vdb /mnt/storage ext4 defaults,nofail 0 2' >> /etc/fstab
