# shellcheck shell=bash
# What the other scripts share: installing what is missing, and building. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$root" || exit 1

build_packages=(
    build-essential cmake ninja-build flex bison llvm-19-dev zlib1g-dev libzstd-dev
    libjansson-dev libprotobuf-c-dev protobuf-c-compiler
)
# These are optional: graphs on MPI ranks, drawings in reports, and --target aarch64.
build_packages+=(libopenmpi-dev openmpi-bin graphviz)
if [[ $(uname -m) == x86_64 ]]; then
    build_packages+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
fi
test_packages=(
    libcmocka-dev llvm-19-tools libmpfr-dev python3-dev python3-venv qemu-user pkg-config
    git file dpkg-dev chromium locales
)
# To build for WebAssembly and Windows, and to run what is built.
system_packages=(clang-19 lld-19 mingw-w64-common nodejs)
if [[ $(uname -m) == x86_64 ]]; then
    system_packages+=(g++-mingw-w64-x86-64-win32 wine wine64)
fi
test_packages+=("${system_packages[@]}" clang-tools-19 node-typescript)

say() {
    printf '\n== %s\n' "$*"
}

# Installs those of the Debian packages that are missing, saying which first.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "This is not Debian, so nothing is installed. The Debian packages would be: $*"
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "Installing Debian packages: ${missing[*]}"
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "There is no sudo. As root, run: apt-get install ${missing[*]}" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# make_venv FOLDER REQUIREMENTS...: a virtual environment with the pinned packages.
make_venv() {
    local folder=$1 python=python3 file arguments=()
    shift
    cat "$@" | cmp -s - "$folder/installed" && return
    # Debian's Python is the one whose headers and venv module were installed.
    [[ -x /usr/bin/python3 ]] && python=/usr/bin/python3
    for file in "$@"; do
        arguments+=(-r "$file")
    done
    say "Installing Python packages into $folder: $(sed 's/#.*//' "$@" | xargs)"
    "$python" -m venv "$folder"
    "$folder/bin/pip" install -q --disable-pip-version-check "${arguments[@]}"
    cat "$@" >"$folder/installed"
}

# Installs all that the tests need. Their Python is then $test_python.
prepare_tests() {
    install_packages "${build_packages[@]}" "${test_packages[@]}"
    make_venv build/venv tests/requirements.txt scripts/requirements-test.txt
    test_python=$root/build/venv/bin/python
}

# configure FOLDER [CMAKE OPTION]...
configure() {
    local folder=$1 generator=(-G Ninja)
    shift
    [[ -f $folder/CMakeCache.txt ]] && generator=()
    say "Building in $folder"
    cmake -S . -B "$folder" "${generator[@]}" --log-level=WARNING "$@"
}

# compile FOLDER [TARGET]
compile() {
    cmake --build "$1" --parallel "$(nproc)" ${2:+--target "$2"}
}

# run_ctest FOLDER: the unit and FileCheck tests.
run_ctest() {
    ctest --test-dir "$1" --parallel "$(nproc)" --output-on-failure --no-tests=error --progress
}

# run_pytest FOLDER [ARGUMENT]...: the Python tests, on the compiler in that folder.
run_pytest() {
    local folder=$root/$1
    shift
    OPGRAPH=$folder/opgraph PYTHONPATH=$folder/python \
        "${test_wrapper[@]}" "$test_python" -m pytest -c tests/pytest.ini -q -n "$(nproc)" "$@"
}
# A command to run pytest under, such as an emulator.
test_wrapper=()
