- id: environment
  group: script
  inputs:
    - {name: region, value: "north"}
  config: |
    #!/bin/bash
    exec > >(tee -a /var/log/bootstrap.log) 2>&1
    if [ -f /var/lib/bootstrap.done ]; then exit 0; fi
    . /etc/os-release
    echo "REGION=$region" >> /etc/environment
    echo 'export EDITOR=vi' > /etc/profile.d/editor.sh
    echo "$PRETTY_NAME in $region, $(nproc) cores" > /etc/motd
    rm -rf /etc/update-motd.d
    sed -i.orig 's/^UMASK.*/UMASK 027/' /etc/login.defs
    touch /var/lib/bootstrap.done
