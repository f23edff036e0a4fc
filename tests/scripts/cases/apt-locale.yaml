- id: apt-locale
  group: script
  config: |
    #!/bin/sh -e
    echo 'locales locales/locales_to_be_generated multiselect en_US ISO-8859-1' | debconf-set-selections
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq locales
    update-locale LANG=en_US
