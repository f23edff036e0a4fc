- id: git-repository
  group: script
  config: |
    #!/bin/bash
    set -e
    which git || { apt-get update; apt-get install -y git; }
    adduser --system --group --home /srv/git --shell /usr/bin/git-shell git
    cd /srv/git
    sudo -u git git init --bare site.git
    HOME=/root git config --global user.name deploy
