name: benchfleet gate
description: Measures a change against its base in process pairs, and fails if it is slower.

inputs:
  base:
    description: >-
      The branch or commit to compare with. For a pull request, the default is the commit of its
      base branch that the checkout builds on. Check out with `fetch-depth 0`.
    default: ${{ github.event.pull_request.base.sha || github.event.repository.default_branch }}
  arguments:
    description: >-
      More for `benchfleet gate`, on one line or several, such as `--budget 5m --shard 1/4`.
      Put a value that has a space in quotes.
    default: ""
  url:
    description: The address of a fleet's HTTP API. Without it or `db`, the runner itself is measured.
    default: ""
  token:
    description: A token of that API with the scope `run`, from a secret.
    default: ""
  db:
    description: In place of `url` and `token`, a fleet's database URL, from a secret.
    default: ""
  gate:
    description: With `false`, it only installs benchfleet, for the steps after it.
    default: "true"
  python:
    description: >-
      The Python that runs benchfleet itself. By default it is the runner's, if that is 3.11 to
      3.14, and otherwise one from actions/setup-python.
    default: ""

outputs:
  status:
    description: The gate's exit status. 0 passed, 1 slower, 2 bad input, 3 broken, 4 not judged.
    value: ${{ steps.gate.outputs.status }}
  reports:
    description: The folder with gate.md, gate.xml (JUnit) and gate.json.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    - id: installed
      name: Look for Python
      shell: bash
      env:
        CHOSEN: ${{ inputs.python }}
      run: |
        # setup-python has no builds for Debian or Raspberry Pi OS, so the runner's own goes first.
        candidates=(python3.12 python3.13 python3.11 python3.14 python3 /usr/bin/python3)
        [ -z "$CHOSEN" ] || candidates=("$CHOSEN")
        suits='import sys; assert sys.implementation.name == "cpython" and "t" not in sys.abiflags
        assert (3, 11) <= sys.version_info < (3, 15); print(sys.executable)'
        for candidate in "${candidates[@]}"; do
          # With -I, no module comes from the checkout, which may be a fork's.
          python=$("$candidate" -I -c "$suits" 2> /dev/null) || continue
          if "$python" -I -c 'import ensurepip' 2> /dev/null; then
            echo "python-path=$python" >> "$GITHUB_OUTPUT"
            exit 0
          fi
          echo "::warning::$python cannot make an environment. On Debian, install python3-venv."
        done
        if [ -n "$CHOSEN" ]; then
          echo "::error::The input python must name CPython 3.11 to 3.14, with its venv module."
          exit 2
        fi
    - id: python
      if: steps.installed.outputs.python-path == ''
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install benchfleet
      shell: bash
      env:
        INSTALLED: ${{ steps.installed.outputs.python-path }}
        DOWNLOADED: ${{ steps.python.outputs.python-path }}
        URL: ${{ inputs.url }}
      run: |
        # In an environment of its own. The project's benchmarks keep the job's Python.
        folder="$RUNNER_TEMP/benchfleet"
        # On a self-hosted runner, setup-python's finds its library only through LD_LIBRARY_PATH.
        # That is set for this step and for the command below, and not for the rest of the job.
        library="${DOWNLOADED:+$(dirname "$(dirname "$DOWNLOADED")")/lib}"
        [ -z "$library" ] || export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$library"
        "${DOWNLOADED:-$INSTALLED}" -I -m venv "$folder/venv"
        install=("$folder/venv/bin/pip" install --quiet -c "$GITHUB_ACTION_PATH/constraints.txt")
        if [ -n "$URL" ]; then # The fleet measures, so this machine needs no Ray and no Numba.
          "${install[@]}" -r "$GITHUB_ACTION_PATH/client-requirements.txt"
          install+=(--no-deps)
        fi
        "${install[@]}" "$GITHUB_ACTION_PATH"
        mkdir -p "$folder/bin"
        cat > "$folder/bin/benchfleet" <<END
        #!/bin/sh
        [ -z "$library" ] || export LD_LIBRARY_PATH="\${LD_LIBRARY_PATH:+\$LD_LIBRARY_PATH:}$library"
        exec "$folder/venv/bin/benchfleet" "\$@"
        END
        chmod +x "$folder/bin/benchfleet"
        echo "$folder/bin" >> "$GITHUB_PATH"
        echo "BENCHFLEET_PYTHON=${BENCHFLEET_PYTHON:-$(command -v python3)}" >> "$GITHUB_ENV"
    - id: gate
      name: Gate
      if: inputs.gate == 'true'
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        ARGUMENTS: ${{ inputs.arguments }}
        DB: ${{ inputs.db }}
        URL: ${{ inputs.url }}
        TOKEN: ${{ inputs.token }}
        PULL_BASE: ${{ github.event.pull_request.base.sha }}
        PULL_BRANCH: ${{ github.event.pull_request.base.ref }}
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
      run: |
        reports="$RUNNER_TEMP/benchfleet/reports"
        mkdir -p "$reports"
        echo "reports=$reports" >> "$GITHUB_OUTPUT"
        # Nothing is expanded. A quote counts only at a value's start, since case names have quotes.
        arguments=()
        rest=${ARGUMENTS:-}
        quoted="^[[:space:]]*(--[a-z-]+=)?(\"[^\"]*\"|'[^']*')(.*)"
        plain='^[[:space:]]*([^[:space:]]+)(.*)'
        while true; do
          if [[ $rest =~ $quoted ]]; then
            value=${BASH_REMATCH[2]}
            arguments+=("${BASH_REMATCH[1]}${value:1:${#value}-2}")
            rest=${BASH_REMATCH[3]}
          elif [[ $rest =~ $plain ]]; then
            [ "${BASH_REMATCH[1]}" = "\\" ] || arguments+=("${BASH_REMATCH[1]}") # Not a line's end.
            rest=${BASH_REMATCH[2]}
          else
            break
          fi
        done
        # An input goes before the job's variables.
        [ -z "$DB" ] || BENCHFLEET_URL=
        export BENCHFLEET_DB="${DB:-${BENCHFLEET_DB:-}}" BENCHFLEET_URL="${URL:-${BENCHFLEET_URL:-}}"
        export BENCHFLEET_TOKEN="${TOKEN:-${BENCHFLEET_TOKEN:-}}"
        if [ -n "$TOKEN" ] && [ -z "$BENCHFLEET_URL" ]; then
          echo "::error::There is a token but no url, so the runner itself would be measured."
          echo "status=2" >> "$GITHUB_OUTPUT"
          exit 2
        fi
        if [ "$GITHUB_EVENT_NAME" = pull_request_target ] && [[ "$ARGUMENTS" != *--head* ]] &&
          [ "$(git rev-parse HEAD)" = "$GITHUB_SHA" ] && git diff --quiet HEAD; then
          echo "::error::The checkout is not the pull request. Give actions/checkout its head as ref."
          echo "status=2" >> "$GITHUB_OUTPUT"
          exit 2
        fi
        # The event's base commit is stale once its branch has moved. A gate against it would count
        # the branch's newer changes as the pull request's.
        if [ -n "$PULL_HEAD" ] && [ "$BASE" = "$PULL_BASE" ]; then
          branch="refs/remotes/origin/$PULL_BRANCH"
          if [ "$(git rev-parse --verify --quiet HEAD^2)" = "$PULL_HEAD" ]; then
            # This is the merge that GitHub made for the pull request, and not one by its author.
            BASE=$(git rev-parse HEAD^1)
          elif git show-ref --verify --quiet "$branch" && ! git merge-base --is-ancestor "$PULL_HEAD" "$branch"; then
            # The gate finds the merge base. After a merge, that would be head itself.
            BASE=$branch
          fi
        fi
        # In the background, so that a cancelled job's signal can be passed on at once.
        benchfleet gate --base "$BASE" --markdown "$reports/gate.md" --junit "$reports/gate.xml" \
          --json "$reports/gate.json" ${arguments[@]+"${arguments[@]}"} &
        trap 'kill "$!"; wait' INT TERM
        status=0
        wait "$!" || status=$?
        echo "status=$status" >> "$GITHUB_OUTPUT"
        exit "$status"
