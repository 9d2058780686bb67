#!/bin/sh
# Installs Chromium where it may. It never fails: the tests and benchmarks that need a browser say that they skipped.
for program in chromium chromium-browser google-chrome; do
    command -v "$program" >/dev/null && exit 0
done

if command -v apt-get >/dev/null; then
    install="apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y chromium"
    if [ "$(id -u)" = 0 ]; then
        sh -c "$install" && exit 0
    elif sudo -n true 2>/dev/null; then
        sudo sh -c "$install" && exit 0
    fi
fi
echo "Chromium is not on the PATH, so nothing will run in a browser. On Debian: sudo apt-get install chromium" >&2
