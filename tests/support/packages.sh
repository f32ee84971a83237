# shellcheck shell=bash
# Gets Debian packages: with apt as root or through sudo, and otherwise unpacked for this user alone.

private_packages=${XDG_CACHE_HOME:-$HOME/.cache}/drover-test-packages

# provide_packages PACKAGE... -- [COMMAND...]
# Without root or sudo it does not return, but runs COMMAND, the caller's own, again where the packages can be seen.
provide_packages() {
    local missing=()
    while [[ $1 != -- ]]; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]] || missing+=("$1")
        shift
    done
    shift
    if [[ -n ${DROVER_PRIVATE_PACKAGES:-} ]]; then
        return
    elif ((EUID == 0)); then
        install_packages env -- "${missing[@]}"
    elif ((${#missing[@]} == 0)); then
        knows_packages || update_private_lists
    elif command -v sudo >/dev/null && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; then
        install_packages sudo env -- "${missing[@]}"
    elif (($# == 0)); then
        echo "install these Debian packages first: ${missing[*]}" >&2 && return 1
    else
        update_private_lists
        unpack_packages "${missing[@]}"
        exec_with_unpacked_packages "$@"
    fi
}

# provide_promtool DIR: only unpacks it, since installing Debian 12's package would start a server.
provide_promtool() {
    if ! command -v promtool >/dev/null && [[ ! -x $1/usr/bin/promtool ]]; then
        mkdir -p "$1"
        (cd "$1" && { apt-get -qq download promtool 2>/dev/null || apt-get -qq download prometheus; } && dpkg-deb -x ./*.deb .)
    fi
    PATH=$PATH:$(realpath -m "$1/usr/bin")
}

# The emulated machines download their kernel later, so apt needs its lists even when nothing is missing.
knows_packages() { [[ -n $(apt-cache policy linux-image-amd64 2>/dev/null) ]]; }

# install_packages WRAPPER... -- PACKAGE...
install_packages() {
    local apt=()
    while [[ $1 != -- ]]; do apt+=("$1") && shift; done
    shift
    apt+=(DEBIAN_FRONTEND=noninteractive apt-get -qq)
    if (($#)) || ! knows_packages; then "${apt[@]}" update; fi
    (($#)) || return 0
    echo "installing $*" >&2
    "${apt[@]}" install --no-install-recommends --no-remove "$@" >/dev/null && return
    # A qemu-utils from backports cannot be installed beside this release's emulator.
    local release
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    echo "trying again with the qemu-utils of $release" >&2
    "${apt[@]}" install --no-install-recommends --allow-downgrades "$@" "qemu-utils/$release" >/dev/null
}

update_private_lists() {
    mkdir -p "$private_packages"/{lists,archives}/partial
    export APT_CONFIG=$private_packages/apt.conf
    printf 'Dir::State::Lists "%s/lists"; Dir::Cache "%s"; Debug::NoLocking "true";\n' \
        "$private_packages" "$private_packages" >"$APT_CONFIG"
    apt-get -qq update
}

unpack_packages() {
    local root=$private_packages/root archive dir
    [[ $(cat "$root/contents" 2>/dev/null) != "$*" ]] || return 0
    echo "no root and no sudo: unpacking $* into $root" >&2
    rm -rf "$root" "$private_packages"/archives/*.deb
    apt-get -qq install --download-only --no-install-recommends "$@" >/dev/null
    mkdir -p "$root/etc"
    for dir in bin sbin lib lib64; do mkdir -p "$root/usr/$dir" && ln -s "usr/$dir" "$root/$dir"; done
    for archive in "$private_packages"/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$archive" | tar -x --keep-directory-symlink -C "$root"
    done
    echo "$*" >"$root/contents"
}

# Lays the unpacked files over /usr and /etc in a namespace, and then becomes the same ordinary user again.
exec_with_unpacked_packages() {
    # shellcheck disable=SC2016  # The inner shell expands them.
    DROVER_PRIVATE_PACKAGES=$private_packages/root exec unshare --map-root-user --mount sh -ec '
        for dir in /etc /usr; do
            mount -t overlay -o "lowerdir=$DROVER_PRIVATE_PACKAGES$dir:$dir" overlay $dir ||
                { echo "cannot use packages without root on this system; run this as root or install sudo" >&2; exit 1; }
        done
        exec unshare "$@"' sh --map-user="$EUID" --map-group="$(id -g)" "$@"
}
