heat_template_version: 2016-10-14
description: User data that installs heatshield from its tarball and starts it.

# The patterns keep each value inside its quotes in the script.
parameters:
  heatshield_url:
    type: string
    description: Where the server fetches the tarball.
    constraints:
      - allowed_pattern: "https?://[^'\\s]+"
        description: An http or https URL without spaces or single quotes.
  heatshield_sha256:
    type: string
    description: The tarball's digest, from SHA256SUMS.
    constraints:
      - allowed_pattern: "[0-9a-fA-F]{64}"
        description: 64 hexadecimal digits.
  heatshield_groups:
    type: string
    default: ""
    description: Groups that get all that their hooks ask for. For `script`, that is root.
    constraints:
      - allowed_pattern: "[\\w -]*"
        description: Names of groups, separated by spaces.
  heatshield_policy:
    type: string
    default: ""
    description: The text of /etc/heatshield/policy.toml.

outputs:
  config:
    description: The server's user_data.
    value:
      str_replace:
        template: {get_file: install-agent.sh}
        params:
          "@url@": {get_param: heatshield_url}
          "@sha256@": {get_param: heatshield_sha256}
          "@groups@": {get_param: heatshield_groups}
          # Behind a prefix, no line of it can end the here-document.
          "@policy@":
            list_join: ["\n|", {str_split: ["\n", {get_param: heatshield_policy}]}]
