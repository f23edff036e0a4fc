- id: user-passwords
  group: script
  inputs:
    - {name: password, value: "Winter-2026"}
  config: |
    #!/bin/bash
    groupadd students
    for i in 1 2 3; do
        adduser --disabled-password --gecos "" student$i
        echo "student$i:$password" | chpasswd
        usermod -aG students student$i
    done
    echo '%students ALL=(ALL) /usr/bin/apt-get' >> /etc/sudoers
    passwd -l root
