# shellcheck shell=bash
# Shared by tests/servers and tests/run.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${CARGO_TARGET_DIR:-$root/target}/servers
[[ $cache == /* ]] || cache=$PWD/$cache

say() { echo "==> $*" >&2; }

die() {
    echo "error: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing, and leaves their services off.
apt_install() {
    local package missing=() policy=/usr/sbin/policy-rc.d
    command -v dpkg-query >/dev/null || die "this needs Debian or a derivative, to install: $*"
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    (
        # Debian starts a server as it installs it, on every interface, unless this policy says no.
        if [[ ! -e $policy ]]; then
            trap 'as_root rm -f "$policy"' EXIT
            printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin "$policy"
        fi
        as_root apt-get -qq update
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}" >/dev/null
    )
    [[ -d /run/systemd/system ]] || return 0
    for package in "${missing[@]}"; do
        case $package in
        prometheus | redis-server | rabbitmq-server) as_root systemctl disable --quiet "$package" ;;
        erlang-base) as_root systemctl disable --quiet epmd.socket epmd.service ;;
        esac
    done
}
