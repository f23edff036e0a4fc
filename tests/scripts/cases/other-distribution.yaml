- id: other-distribution
  group: script
  config: |
    #!/bin/bash -v
    setenforce 0
    sed -i 's/SELINUX=enforcing/SELINUX=permissive/' /etc/selinux/config
    yum -y install httpd || true
    systemctl stop firewalld
    systemctl disable firewalld
    mkdir -p /etc/sysconfig
    echo 'ROLE=web' > /etc/sysconfig/node
