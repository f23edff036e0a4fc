#!/bin/sh
# cloud-init runs this once, after install-agent.yaml has filled it in.
set -eu
url='@url@'
sha256='@sha256@'
groups='@groups@'
PATH=/usr/local/bin:$PATH
umask 022

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
curl --fail --silent --show-error --location --globoff --retry 10 --output "$work/tarball" "$url"
if ! echo "$sha256  $work/tarball" | sha256sum --check --status; then
    echo "heatshield: the download does not match heatshield_sha256, so nothing was installed" >&2
    exit 1
fi
tar -xzf "$work/tarball" -C "$work" --strip-components=1
sh "$work/install"
/usr/local/libexec/heatshield/lifecycle linking

sed 's/^|//' >/etc/heatshield/policy.toml <<'END'
|@policy@
END
for group in $groups; do
    heatshield hook enable --yes "$group"
done
# Two agents would race for each deployment.
if ! systemctl --quiet is-enabled heatshield.service; then
    echo "heatshield: this image has the Python agent, which stays in charge; see migrating.md" >&2
    exit 1
fi
systemctl start --no-block heatshield.service
