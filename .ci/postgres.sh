# Starts a throwaway PostgreSQL and names it in WORKBENCH_TEST_POSTGRES. Source this file.
# Where none can be installed, the tests that need one skip.

postgres_bin() { ls -d /usr/lib/postgresql/*/bin/initdb 2>/dev/null | sort -V | tail -n 1 | xargs -r dirname; }

if [ -z "${WORKBENCH_TEST_POSTGRES:-}" ]; then
  if [ -z "$(postgres_bin)" ] && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq postgresql >/dev/null
  fi
  if pg_bin=$(postgres_bin) && [ -n "$pg_bin" ]; then
    pg_home=$(mktemp -d)
    as_owner=()
    if [ "$(id -u)" = 0 ]; then # PostgreSQL refuses to run as root.
      id postgres >/dev/null 2>&1 || useradd --system postgres
      chown postgres "$pg_home"
      as_owner=(runuser -u postgres --)
    fi
    pg() { (cd "$pg_home" && "${as_owner[@]}" "$pg_bin/$1" -D "$pg_home/data" "${@:2}" >/dev/null); }
    pg_port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
    pg initdb -A trust -U postgres -E UTF8
    pg pg_ctl -w -l "$pg_home/log" -o "-h 127.0.0.1 -p $pg_port -k $pg_home -c fsync=off" start
    trap 'pg pg_ctl -m immediate stop; rm -rf "$pg_home"' EXIT
    export WORKBENCH_TEST_POSTGRES="postgresql://postgres@127.0.0.1:$pg_port/postgres"
  else
    echo "No PostgreSQL here: its tests will skip." >&2
  fi
fi
