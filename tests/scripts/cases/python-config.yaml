- id: python-config
  group: script
  inputs:
    - {name: workers, value: "4"}
  config: |
    #!/usr/bin/env python3
    import configparser
    import os

    config = configparser.ConfigParser()
    config['server'] = {'workers': os.environ['workers']}
    os.makedirs('/etc/api', exist_ok=True)
    with open('/etc/api/api.ini.new', 'w') as f:
        config.write(f)
    os.rename('/etc/api/api.ini.new', '/etc/api/api.ini')
