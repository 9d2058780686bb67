#!/bin/sh
# On Linux, makes sure that the GL and Vulkan loaders and a driver for each are there.
[ "$(uname -s)" = Linux ] || exit 0

libraries=$( (ldconfig -p || /sbin/ldconfig -p) 2>/dev/null)
has() { echo "$libraries" | grep -q "$1"; }
has_vulkan_driver() {
    [ -n "${VK_DRIVER_FILES:-}${VK_ICD_FILENAMES:-}" ] ||
        find /usr/share/vulkan/icd.d /etc/vulkan/icd.d -name '*.json' 2>/dev/null | grep -q .
}
has 'libEGL\.so\.1' && has 'libGL\.so\.1' && has 'libvulkan\.so\.1' && has_vulkan_driver && exit 0

if command -v apt-get >/dev/null; then
    install="apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y mesa-vulkan-drivers libvulkan1 libegl1 libgl1"
elif command -v dnf >/dev/null; then
    install="dnf install -y mesa-vulkan-drivers vulkan-loader mesa-libEGL mesa-libGL mesa-dri-drivers"
elif command -v pacman >/dev/null; then
    install="pacman -S --needed --noconfirm mesa vulkan-swrast vulkan-icd-loader libglvnd"
else
    echo "Graphics drivers are missing. Install your distribution's Mesa packages for Vulkan, EGL and OpenGL." >&2
    exit 1
fi

if [ "$(id -u)" = 0 ]; then
    sh -c "$install" && exit 0
elif sudo -n true 2>/dev/null; then
    sudo sh -c "$install" && exit 0
fi
printf 'Graphics drivers are missing. Install them with:\n\n    sudo sh -c "%s"\n\n' "$install" >&2
exit 1
