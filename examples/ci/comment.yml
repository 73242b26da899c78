# Keeps one comment on the pull request up to date. The job that may write runs none of its code.
# A fork's token cannot write, so its report stays in the job's summary.
name: Performance comment

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: comment-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false
      - id: benchfleet
        uses: your-org/benchfleet@main
      - if: ${{ !cancelled() && steps.benchfleet.outputs.reports }}
        uses: actions/upload-artifact@v5
        with:
          name: benchfleet-reports
          path: ${{ steps.benchfleet.outputs.reports }}

  comment:
    needs: gate
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: benchfleet-reports
      - shell: bash # With pipefail, so that a failed look-up does not add a second comment.
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          { echo '<!-- benchfleet -->'; cat gate.md; } > body.md
          id=$(gh api --paginate "repos/$GITHUB_REPOSITORY/issues/$NUMBER/comments" --jq '
            .[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- benchfleet -->"))) | .id' | sed -n 1p)
          if [ -n "$id" ]; then
            gh api --method PATCH "repos/$GITHUB_REPOSITORY/issues/comments/$id" --field body=@body.md
          else
            gh api "repos/$GITHUB_REPOSITORY/issues/$NUMBER/comments" --field body=@body.md
          fi
