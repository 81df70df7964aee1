#!/bin/sh
# Gates release/ against previous/. Any exit code but 0 stops the job.
set -eu
ssdgate check release --baseline previous --config "$(dirname "$0")/ssdgate.toml" \
    --images release/images --annotations release/annotations.json \
    --html report.html --junit report.xml --markdown "${GITHUB_STEP_SUMMARY:-report.md}"
