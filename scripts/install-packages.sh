#!/bin/sh
# Usage: install-packages.sh PACKAGE...
# Installs the Debian packages that are missing. Their services are neither started nor left enabled at boot.
set -eu

if ! command -v apt-get > /dev/null; then
    echo "This system has no apt-get. Install its equivalents of these Debian packages, if you have not: $*" >&2
    exit 1
fi

missing=
for package; do
    dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2> /dev/null | grep -qx installed \
        || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ]; then
    if command -v sudo > /dev/null; then
        echo "Using sudo to install missing Debian packages:$missing" >&2
        exec sudo sh "$0" $missing
    fi
    echo "Debian packages are missing. As root, run: sh $0$missing" >&2
    exit 1
fi

policy=/usr/sbin/policy-rc.d
saved_policy=$policy.before-batonflow

boot_links() {
    find /etc/systemd/system /etc/rc2.d -type l \( -path '*.wants/*' -o -path '/etc/rc2.d/S*' \) 2> /dev/null || true
}

restore() {
    rm -f "$policy"
    if [ -e "$saved_policy" ] || [ -L "$saved_policy" ]; then mv "$saved_policy" "$policy"; fi
    boot_links | grep -vxF -e "$links_before" | while read -r link; do
        case $link in
            /etc/rc2.d/*) update-rc.d "${link#/etc/rc2.d/S??}" disable ;;
            *) rm -f "$link" ;;
        esac
    done
    if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi
}

if [ -e "$saved_policy" ]; then
    echo "Another install is under way, or one was killed. If so, move $saved_policy back to $policy." >&2
    exit 1
fi

echo "Installing Debian packages, with their services off:$missing" >&2
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 PATH="$PATH:/usr/sbin:/sbin"
# One unreachable source must not stop an install from the others.
apt-get -qq update >&2 || true

# Debian starts a service on installing it, unless this policy script answers 101.
links_before=$(boot_links)
if [ -e "$policy" ] || [ -L "$policy" ]; then mv "$policy" "$saved_policy"; fi
trap restore EXIT
trap 'exit 1' HUP INT TERM
printf '#!/bin/sh\nexit 101\n' > "$policy"
chmod 755 "$policy"

apt-get -qq -o DPkg::Lock::Timeout=600 install --no-install-recommends --no-remove $missing > /dev/null
