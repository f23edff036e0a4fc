- id: user-replace
  group: script
  inputs:
    - {name: password, value: "Winter-2026"}
  config: |
    #!/bin/bash
    userdel -r debian
    useradd -m -s /bin/bash -p "$(openssl passwd -6 "$password")" cloud
    chage -M 90 cloud
    perl -pi -e 's/^%sudo.*/%sudo ALL=(ALL) NOPASSWD: ALL/' /etc/sudoers
    gpasswd -a cloud sudo
    rm -f /etc/ssh/ssh_host_*
    ssh-keygen -A
    service ssh restart
