- id: init-script
  group: script
  config: |
    #!/bin/bash
    cat > /etc/init.d/greeter <<'EOF'
    #!/bin/sh
    ### BEGIN INIT INFO
    # Provides:          greeter
    # Required-Start:    $network
    # Required-Stop:
    # Default-Start:     2 3 4 5
    # Default-Stop:      0 1 6
    ### END INIT INFO
    [ "$1" != start ] || logger greeter is up
    EOF
    chmod 755 /etc/init.d/greeter
    update-rc.d greeter defaults
    /etc/init.d/greeter start
    printf '#!/bin/sh\nexit 0\n' > /etc/rc.local
    chmod +x /etc/rc.local
