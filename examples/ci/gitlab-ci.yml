# For .gitlab-ci.yml. Set BENCHFLEET_SOURCE to what pip should install, such as git+URL@COMMIT.
# With BENCHFLEET_URL and a masked BENCHFLEET_TOKEN, the gate runs on that fleet, and not on the runner.
performance:
  image: python:3.12
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
    GIT_SUBMODULE_STRATEGY: recursive
    BENCHFLEET_PYTHON: /usr/local/bin/python # For the project's own benchmarks.
  script:
    - python -m venv /opt/benchfleet
    - /opt/benchfleet/bin/pip install --quiet "$BENCHFLEET_SOURCE"
    # Install what your build needs here.
    # A merged-results pipeline or a merge train builds on a newer commit than the diff's base.
    # Only those pipelines set the first variable, to that commit.
    - base="${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
    - /opt/benchfleet/bin/benchfleet gate --base "$base" --junit gate.xml --markdown gate.md
  artifacts:
    when: always
    expose_as: Performance
    paths: [gate.md]
    reports:
      junit: gate.xml
