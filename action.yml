name: benchfleet gate
description: Measures a change against its base in process pairs, and fails if it is slower.

inputs:
  base:
    description: The branch or commit to compare with. Check out with `fetch-depth 0`.
    default: ${{ github.event.pull_request.base.sha || github.event.repository.default_branch }}
  arguments:
    description: More for `benchfleet gate`, parted by spaces, such as `--budget 5m --shard 1/4`.
    default: ""
  db:
    description: A fleet's database URL, from a secret. Without it, the runner itself is measured.
    default: ""
  gate:
    description: With `false`, it only installs benchfleet, for the steps after it.
    default: "true"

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
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install benchfleet
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # In an environment of its own. The project's benchmarks keep the job's Python.
        own="$RUNNER_TEMP/benchfleet"
        "$PYTHON" -m venv "$own/venv"
        "$own/venv/bin/pip" install --quiet -c "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"
        mkdir -p "$own/bin"
        ln -sf "$own/venv/bin/benchfleet" "$own/bin/"
        echo "$own/bin" >> "$GITHUB_PATH"
        echo "BENCHFLEET_PYTHON=${BENCHFLEET_PYTHON:-$(command -v python3)}" >> "$GITHUB_ENV"
    - id: gate
      name: Gate
      if: inputs.gate == 'true'
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        ARGUMENTS: ${{ inputs.arguments }}
        DB: ${{ inputs.db }}
      run: |
        reports="$RUNNER_TEMP/benchfleet/reports"
        mkdir -p "$reports"
        echo "reports=$reports" >> "$GITHUB_OUTPUT"
        read -ra arguments <<< "$ARGUMENTS"
        export BENCHFLEET_DB="${DB:-${BENCHFLEET_DB:-}}"
        # In the background, so that a cancelled job's signal can be passed on at once.
        benchfleet gate --base "$BASE" --markdown "$reports/gate.md" --junit "$reports/gate.xml" \
          --json "$reports/gate.json" ${arguments[@]+"${arguments[@]}"} &
        trap 'kill "$!"; wait' INT TERM
        status=0
        wait "$!" || status=$?
        echo "status=$status" >> "$GITHUB_OUTPUT"
        exit "$status"
