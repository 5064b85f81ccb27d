#!/bin/sh
# Install gfootball for a Python, building its wheel once, into a cache outside the checkout.
set -eu
python=$1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/marl-envs/wheels
packages="cmake g++ libgl1-mesa-dev libegl1-mesa-dev libsdl2-dev libsdl2-image-dev libsdl2-ttf-dev
    libsdl2-gfx-dev libboost-python-dev libboost-thread-dev libboost-system-dev
    libboost-filesystem-dev python3-dev"

if ! dpkg -s $packages >/dev/null 2>&1; then
    if [ "$(id -u)" != 0 ]; then
        echo "football needs system packages first: sudo apt-get install" $packages >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $packages
fi

install() {
    "$python" -m pip install -q --no-deps --no-index --find-links "$cache" gfootball==2.10.2
}

mkdir -p "$cache"
if ! install 2>/dev/null; then
    echo "Building gfootball, which takes about 13 CPU-minutes."
    build=$(mktemp -d)
    trap 'rm -rf "$build"' EXIT
    "$python" -m venv "$build"
    (
        . "$build/bin/activate"  # Its build script calls whichever python3 is on the path.
        pip install -q setuptools==65.5.0 wheel psutil
        pip wheel -q --no-deps --no-build-isolation --wheel-dir "$cache" gfootball==2.10.2
    )
    install
fi
