# Goes with hosted.yml. It runs that workflow every month, so that the history's artifact does not
# expire after 90 days without a push.
# GitHub switches off a public repository's scheduled workflow after 60 days without activity, with
# all of its triggers. That is why the schedule is not in hosted.yml, where it would take the gate
# with it, and why this workflow switches itself on again each time.
name: Keep the performance history

on:
  schedule:
    - cron: "17 3 1 * *"

permissions:
  actions: write

jobs:
  keep:
    runs-on: ubuntu-latest
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - run: gh api --method PUT "repos/$GITHUB_REPOSITORY/actions/workflows/keep-history.yml/enable"
      - run: gh workflow run hosted.yml --repo "$GITHUB_REPOSITORY" --ref main
