# shellcheck shell=bash
# Sourced by each script here. Together they install what the live tests need, once.

export HEATSHIELD_TOOLS=${HEATSHIELD_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/heatshield-tools}
export PATH=$PATH:$HEATSHIELD_TOOLS/bin
mkdir -p "$HEATSHIELD_TOOLS/bin"

# debian PACKAGE...
debian() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    local apt=(apt-get -qq -y -o DPkg::Lock::Timeout=600)
    "${apt[@]}" update
    DEBIAN_FRONTEND=noninteractive "${apt[@]}" install --no-install-recommends "${missing[@]}" >/dev/null
}

# conda NAME SPEC PROGRAM...: a conda-forge package, with its programs linked onto the PATH.
conda() {
    local prefix=$HEATSHIELD_TOOLS/$1 spec=$2
    shift 2
    [[ -x $prefix/bin/$1 ]] || micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "$spec" >/dev/null
    expose "$prefix" "$@"
}

# pypi NAME 'REQUIREMENT...' PROGRAM...: the same for a virtual environment.
pypi() {
    local prefix=$HEATSHIELD_TOOLS/$1 requirements
    read -ra requirements <<<"$2"
    if [[ $(cat "$prefix/installed" 2>/dev/null) != "$2" ]]; then
        python3 -m venv --clear "$prefix"
        "$prefix/bin/pip" install --quiet "${requirements[@]}"
        echo "$2" >"$prefix/installed"
    fi
    shift 2
    expose "$prefix" "$@"
}

# Where cargo builds, and so where `cargo xtask dist` writes.
target_dir() {
    cargo metadata --format-version 1 --no-deps | python3 -c 'import json, sys; print(json.load(sys.stdin)["target_directory"])'
}

expose() {
    local program
    for program in "${@:2}"; do
        ln -sfn "$1/bin/$program" "$HEATSHIELD_TOOLS/bin/$program"
    done
}
