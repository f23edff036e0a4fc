- id: background-server
  group: script
  outputs: [{name: result}]
  config: |
    #!/bin/bash
    mkdir /data
    cd /data
    ip -4 addr show lo | awk '/inet/ {print $2}' > index.html
    nohup busybox httpd -f -p 8083 > /data/server.log 2>&1 &
    echo $! > /var/run/server.pid
    sleep 2
    curl -s http://127.0.0.1:8083/ > $heat_outputs_path.result
