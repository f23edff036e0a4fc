- id: apt-nginx
  group: script
  inputs:
    - {name: title, value: "Welcome"}
  config: |
    #!/bin/bash
    set -e
    export DEBIAN_FRONTEND=noninteractive
    apt-get -qq update
    apt-get -y install nginx
    echo "<h1>$title</h1>" > /var/www/html/index.html
    cat > /etc/nginx/sites-available/site <<'EOF'
    server {
        listen 80 default_server;
        root /var/www/html;
    }
    EOF
    rm -f /etc/nginx/sites-enabled/default
    ln -s /etc/nginx/sites-available/site /etc/nginx/sites-enabled/site
    nginx -t
    systemctl restart nginx
