# Installs heatshield at first boot on a stock image. See docs/installing.md.
#
# A template passes the resource's `config` to its server:
#
#   agent:
#     type: Heat::InstallConfigAgent
#   server:
#     type: OS::Nova::Server
#     properties:
#       user_data_format: SOFTWARE_CONFIG
#       user_data: {get_attr: [agent, config]}
#
# Give heatshield_url and heatshield_sha256 as parameter_defaults in an environment of your own.
resource_registry:
  Heat::InstallConfigAgent: install-agent.yaml
