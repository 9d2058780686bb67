#!/bin/sh
# program.sh PACKAGE NAME...: installs a Debian package where it may, unless one of its programs is on the PATH.
# It never fails: the tests and benchmarks that need the program say that they skipped.
package=$1
shift
for program in "$@"; do
    command -v "$program" >/dev/null && exit 0
done

if command -v apt-get >/dev/null; then
    install="apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y $package"
    if [ "$(id -u)" = 0 ]; then
        sh -c "$install" && exit 0
    elif sudo -n true 2>/dev/null; then
        sudo sh -c "$install" && exit 0
    fi
fi
echo "$1 is not on the PATH, so what needs it will not run. On Debian: sudo apt-get install $package" >&2
