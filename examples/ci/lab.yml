# A runner inside the lab, which queues the gate on the fleet. A pull request's code then runs on
# the lab's machines, with no sandbox, so one from a fork waits for a maintainer.
# In the repository's settings, make two environments, each with the secret BENCHFLEET_TOKEN:
#   lab           no rules
#   lab-approval  with required reviewers
# Under Actions, also require approval for all outside collaborators: a fork can otherwise bring a
# workflow of its own to a self-hosted runner.
name: Performance in the lab

on:
  pull_request_target: # This file then comes from the base branch, where a fork cannot edit it.

permissions:
  contents: read

concurrency:
  group: lab-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: [self-hosted, linux]
    environment: ${{ github.event.pull_request.head.repo.full_name == github.repository && 'lab' || 'lab-approval' }}
    steps:
      - uses: actions/checkout@v5
        with:
          # The commit that was approved, and not one pushed since. Nothing of it runs on the runner.
          ref: ${{ github.event.pull_request.head.sha }}
          # Without this, a fork is refused. Add no step that builds or runs the checkout: it would
          # have the token. Remove `submodules` if you have none, since a fork can
          # point them at any address.
          allow-unsafe-pr-checkout: true
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false
      - uses: your-org/benchfleet@main
        with:
          url: https://bench.example.com
          token: ${{ secrets.BENCHFLEET_TOKEN }} # benchfleet token create ci --scope run --project NAME
          arguments: --on arch=x86_64 --on arch=aarch64
