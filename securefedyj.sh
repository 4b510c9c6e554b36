#!/usr/bin/env bash
# Installs this checkout into .venv, at the versions in constraints.txt, and then:
#   ./securefedyj.sh demo        runs any securefedyj command
#   ./securefedyj.sh test        runs the quick tests; `-m server` and `-m slow` choose the others
#   ./securefedyj.sh lint        runs ruff and mypy
#   ./securefedyj.sh benchmark performance   (or paper, privacy, harmonize, components or omics)
set -euo pipefail
checkout=$(cd "$(dirname "$0")" && pwd)
venv=${SECUREFEDYJ_VENV:-$checkout/.venv}

python=${PYTHON:-python3}
pip=("$python" -m pip)

# uv installs in seconds, and leaves byte code to be compiled when it is first imported. So let Python keep that.
unset PYTHONDONTWRITEBYTECODE

install_with_uv() {
    local index  # uv does not read pip's settings, and a hospital's mirror must stay the source
    index=$("${pip[@]}" config list | sed -n "s/^[^=]*\.index-url='\(.*\)'$/\1/p" | head -n 1)
    if [[ ! -x "$venv/uv/bin/uv" ]]; then
        "${pip[@]}" install -qq --no-compile -c "$checkout/constraints.txt" --target "$venv/uv" uv || return
    fi
    env ${index:+"UV_DEFAULT_INDEX=$index"} "$venv/uv/bin/uv" pip install --quiet --system-certs --python "$venv" pip "$@"
}

install_with_pip() {
    "$venv/bin/python" -m ensurepip >/dev/null
    "$venv/bin/python" -m pip install --quiet "$@"
}

install() {  # once per set of extras, and again when the requirements change
    local stamp="$venv/installed-$1"
    if [[ "$stamp" -nt "$checkout/pyproject.toml" && "$stamp" -nt "$checkout/constraints.txt" ]]; then
        return
    fi
    echo "Installing into $venv." >&2
    if [[ ! -x "$venv/bin/python" ]]; then
        "$python" -m venv --without-pip "$venv"
    fi
    if ! "$python" -c 'import pip' 2>/dev/null; then
        "$venv/bin/python" -m ensurepip >/dev/null
        pip=("$venv/bin/python" -m pip)
    fi
    local what=(-c "$checkout/constraints.txt" -e "$checkout${1:+[$1]}")
    install_with_uv "${what[@]}" || install_with_pip "${what[@]}"
    touch "$stamp"
    # Servers and workers are about to import these all at once, and each would compile them for itself.
    "$venv/bin/python" -m compileall -qq -x '/(cli|testing)/' "$venv"/lib/*/site-packages/{prefect,sqlalchemy} &>/dev/null &
}

extra_for() {  # the large dependencies are installed only for a command that needs them
    local argument
    if [[ "${1:-}" == export ]]; then
        echo onnx
        return
    fi
    for argument in "${@#--recipe=}"; do
        if [[ "$argument" == *.toml ]] && grep -qsE '^\s*\[?privacy\b' "$argument"; then
            echo privacy
            return
        fi
    done
}

case "${1:-}" in
test)
    install test
    cd "$checkout" && exec "$venv/bin/pytest" -n 2 "${@:2}"
    ;;
lint)
    install lint,test
    cd "$checkout"
    "$venv/bin/ruff" check .
    "$venv/bin/ruff" format --check .
    "$venv/bin/mypy"
    ;;
benchmark)
    install benchmarks
    cd "$checkout" && exec "$venv/bin/python" -m "benchmarks.${2:?performance, paper, privacy, harmonize, components or omics}" "${@:3}"
    ;;
*)
    install "$(extra_for "$@")"
    exec "$venv/bin/securefedyj" "$@"
    ;;
esac
