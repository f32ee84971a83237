# shellcheck shell=bash
# A throwaway server from Debian's Postgres, on loopback.

# postgres_tool NAME ARGUMENT...: Postgres refuses to run as root.
postgres_tool() {
    local versions=(/usr/lib/postgresql/*/bin/"$1") as_user=()
    ((EUID != 0)) || as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
    (cd / && LC_ALL=C "${as_user[@]}" "${versions[-1]}" "${@:2}")
}

# start_postgres DIR: prints the server's URL, to which a database's name is to be added.
start_postgres() {
    local dir=$1 password port
    password=$(od -An -N12 -tx1 /dev/urandom | tr -d ' ')
    mkdir -m 700 "$dir"
    echo "$password" >"$dir/password"
    ((EUID != 0)) || chown -R nobody "$dir"
    postgres_tool initdb -D "$dir/data" -U drover --pwfile="$dir/password" -A scram-sha-256 -E UTF8 --no-sync >/dev/null || return
    for port in $(shuf -i 15000-19999 -n 5); do
        if postgres_tool pg_ctl -D "$dir/data" -l "$dir/log" -s -w start \
            -o "-p $port -c listen_addresses=127.0.0.1 -c unix_socket_directories=''" >&2; then
            echo "postgres://drover:$password@127.0.0.1:$port"
            return
        fi
    done
    cat "$dir/log" >&2
    return 1
}

stop_postgres() { [[ ! -e $1/data/postmaster.pid ]] || postgres_tool pg_ctl -D "$1/data" -s -m immediate stop; }
