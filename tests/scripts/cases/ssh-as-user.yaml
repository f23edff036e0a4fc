- id: ssh-as-user
  group: script
  config: |
    #!/bin/bash -e
    su - debian -c 'ssh-keygen -q -t ed25519 -N "" -f ~/.ssh/id_ed25519'
    sudo -u debian mkdir -p /home/debian/work
    echo 'export PATH=$PATH:$HOME/work/bin' >> /home/debian/.bashrc
