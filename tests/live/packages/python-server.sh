#!/usr/bin/env bash
# A server that has the real Python agent: this machine, with what is written to its system kept in
# DIR, and no network but loopback. Prints "ready", and lasts until stdin ends. Needs root.
# usage: python-server.sh DIR PEER_VENV pip|elements|opt
set -euo pipefail
dir=$1 peer=$2 layout=$3
if [[ $$ != 1 ]]; then
    exec unshare --mount --net --pid --fork --kill-child --mount-proc "$0" "$@"
fi

ip link set lo up
for tree in etc opt usr var; do
    mkdir -p "$dir/layers/$tree"/{upper,work}
    mount -n -t overlay overlay "/$tree" \
        -o "lowerdir=/$tree,upperdir=$dir/layers/$tree/upper,workdir=$dir/layers/$tree/work,volatile"
done
mount -n -t tmpfs tmpfs /run
mount -n -t tmpfs -o mode=755 tmpfs /opt

case $layout in
pip) venv=/usr bin=/usr/bin parts=/usr/libexec/os-refresh-config ;;
elements) venv=/opt/stack/venvs/agent bin=/usr/local/bin parts=/usr/libexec/os-refresh-config ;;
opt) venv=/opt/heat bin=/opt/heat/bin parts=/opt/stack/os-config-refresh ;;
esac

# put SOURCE PLACE
put() {
    install -D -m 755 "$1" "$2"
    sed -i "1s|/usr/bin/env python3*|$peer/bin/python|" "$2"
}

for program in os-{collect,refresh,apply}-config dib-run-parts; do
    put "$peer/bin/$program" "$venv/bin/$program"
    [[ -e $bin/$program ]] || ln -s "$venv/bin/$program" "$bin"
done
agents=$peer/heat-agents
put "$agents/heat-config/bin/heat-config-notify" "$bin/heat-config-notify"
for part in 20-os-apply-config 55-heat-config; do
    put "$agents/heat-config/os-refresh-config/configure.d/$part" "$parts/configure.d/$part"
done
put "$agents/heat-config-script/install.d/hook-script.py" /var/lib/heat-config/hooks/script
install -D -m 644 -t /usr/libexec/os-apply-config/templates/var/run/heat-config \
    "$agents/heat-config/os-apply-config/var/run/heat-config/heat-config"

printf '%s\n' '[Service]' "ExecStart=$bin/os-collect-config" 'Environment=no_proxy=127.0.0.1' \
    '[Install]' 'WantedBy=multi-user.target' >/usr/lib/systemd/system/os-collect-config.service
systemctl --quiet enable os-collect-config.service
install -m 600 /dev/null /etc/os-collect-config.conf
printf '%s\n' '[DEFAULT]' 'collectors = request' 'command = os-refresh-config' \
    '[request]' 'metadata_url = http://127.0.0.1:8000/metadata' >/etc/os-collect-config.conf

mkdir -p "$dir/heat"
"$peer/bin/python" -m http.server --bind 127.0.0.1 --directory "$dir/heat" 8000 &>/dev/null &
until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do
    kill -0 $!
    sleep 0.05
done
echo ready
cat >/dev/null
