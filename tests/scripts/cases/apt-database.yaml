- id: apt-database
  group: script
  inputs:
    - {name: db_name, value: "shop"}
    - {name: db_password, value: "s3cret"}
  config: |
    #!/bin/bash -v
    export DEBIAN_FRONTEND=noninteractive
    apt-get update
    apt-get -y install mariadb-server
    sed -i 's/^bind-address.*/bind-address = 0.0.0.0/' /etc/mysql/mariadb.conf.d/50-server.cnf
    systemctl restart mariadb
    cat << EOF | mysql -u root
    CREATE DATABASE $db_name;
    GRANT ALL ON $db_name.* TO '$db_name'@'%' IDENTIFIED BY '$db_password';
    EOF
