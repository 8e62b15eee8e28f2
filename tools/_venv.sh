# shellcheck shell=sh
# For the other tools: `make_venv DIRECTORY PYTHON` makes a virtual environment if there is none, and enters it.
cd "$(dirname "$0")/.." || exit

make_venv() {
    if [ ! -e "$1/made" ]; then
        "$2" -m venv "$1"
        "$1/bin/python" -m pip install --quiet --disable-pip-version-check --upgrade 'pip>=25.1'
        touch "$1/made"
    fi
    PATH="$(cd "$1" && pwd)/bin:$PATH"
}

install() {
    python -m pip install --quiet --quiet --disable-pip-version-check "$@"
}
