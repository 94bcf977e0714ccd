#!/bin/sh
# Lints and checks the format of all Python in the repository, and type-checks all but the tests'.
set -eu
cd "$(dirname "$0")/.."

RUFF=0.17.8
MYPY=2.5.0
tools=".cache/python-checks-$RUFF-$MYPY"
if [ ! -e "$tools/installed" ]; then
  python3 -m venv "$tools"
  "$tools/bin/python" -m pip install --quiet "ruff==$RUFF" "mypy==$MYPY"
  touch "$tools/installed"
fi

python_files() {
  git ls-files -z --cached --others --exclude-standard '*.py' "$@"
}

python_files | xargs -0 "$tools/bin/ruff" check
python_files | xargs -0 "$tools/bin/ruff" format --check
# One at a time, since each is a script and two may share a name.
python_files ':!test/' | xargs -0 -n 1 "$tools/bin/mypy"
