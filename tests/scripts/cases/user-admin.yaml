- id: user-admin
  group: script
  inputs:
    - {name: user, value: "ops"}
    - {name: public_key, value: "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample ops"}
  config: |
    #!/bin/bash
    set -e
    id -u $user &>/dev/null || useradd -m -s /bin/bash -G sudo $user
    mkdir -p /home/$user/.ssh
    echo "$public_key" >> /home/$user/.ssh/authorized_keys
    chmod 700 /home/$user/.ssh
    chmod 600 /home/$user/.ssh/authorized_keys
    chown -R $user:$user /home/$user/.ssh
    echo "$user ALL=(ALL) NOPASSWD:ALL" > /etc/sudoers.d/90-$user
    chmod 440 /etc/sudoers.d/90-$user
    visudo -c
