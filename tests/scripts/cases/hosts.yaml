- id: hosts
  group: script
  inputs:
    - {name: peers, value: "10.0.0.11,10.0.0.12"}
  config: |
    #!/bin/bash
    i=0
    for ip in $(echo $peers | tr , ' '); do
        sed -i "/ node-$i\$/d" /etc/hosts
        echo "$ip node-$i" >> /etc/hosts
        i=$((i + 1))
    done
    echo 'search cluster.local' >> /etc/resolv.conf
    getent hosts node-1
