- id: apt-apache-php
  group: script
  config: |
    #!/bin/bash -ex
    export DEBIAN_FRONTEND=noninteractive
    apt-get -q update
    apt-get -qy install apache2 php-fpm
    a2enmod proxy_fcgi rewrite
    a2enconf php8.2-fpm
    sed -i 's/^upload_max_filesize.*/upload_max_filesize = 32M/' /etc/php/*/fpm/php.ini
    rm /var/www/html/index.html
    echo '<?php echo gethostname();' > /var/www/html/index.php
    systemctl restart php8.2-fpm apache2
