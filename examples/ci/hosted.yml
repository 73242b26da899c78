# A hosted runner and no server. Pull requests are gated. Each push to main adds to a history,
# which one run hands to the next as an artifact.
# In each of these files, put the repository and commit of your benchfleet after `uses:`.
name: Performance

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch: # For keep-history.yml, so that the artifact does not expire in a quiet quarter.

permissions:
  contents: read

concurrency:
  group: performance-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false
      # Install what your build needs here.
      - uses: your-org/benchfleet@main

  history:
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      actions: read
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false
      - uses: your-org/benchfleet@main
        with:
          gate: false
      - name: Fetch the history so far
        shell: bash # With pipefail, so that a failed look-up does not start an empty history.
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          # Only this repository's own runs on main: a fork could upload an artifact of that name.
          run=$(gh api --paginate "repos/$GITHUB_REPOSITORY/actions/artifacts?name=benchfleet-history" --jq '
            .artifacts[] | select(.expired | not) | .workflow_run
            | select(.head_branch == "main" and .head_repository_id == .repository_id) | .id' | sed -n 1p)
          if [ -n "$run" ]; then
            gh run download "$run" --name benchfleet-history --dir "$RUNNER_TEMP/history"
            benchfleet db restore "$RUNNER_TEMP"/history/history.*
          else
            echo "::warning::No earlier history was found, so a new one starts here."
          fi
      - run: benchfleet run --revision HEAD --branch main --node github-hosted
      - run: benchfleet alerts --format markdown >> "$GITHUB_STEP_SUMMARY"
      # An export holds results, and no sources or logs. Never upload a `db backup`, which does.
      - run: benchfleet db prune && benchfleet db export "$RUNNER_TEMP/history.db"
      - uses: actions/upload-artifact@v5
        with:
          name: benchfleet-history
          path: ${{ runner.temp }}/history.db
          retention-days: 90
