"""The commit and the branch, as CI services name them."""

import os

# A service's mark, its commit, and its branch, with a pull request's own branch first.
_SERVICES = (
    ("GITHUB_ACTIONS", "GITHUB_SHA", ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "GITHUB_REF")),
    ("GITLAB_CI", "CI_COMMIT_SHA", ("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_REF_NAME")),
    ("CIRCLECI", "CIRCLE_SHA1", ("CIRCLE_BRANCH",)),
    ("BUILDKITE", "BUILDKITE_COMMIT", ("BUILDKITE_BRANCH",)),
    ("TF_BUILD", "BUILD_SOURCEVERSION", ("SYSTEM_PULLREQUEST_SOURCEBRANCH", "BUILD_SOURCEBRANCH")),
    ("JENKINS_URL", "GIT_COMMIT", ("CHANGE_BRANCH", "BRANCH_NAME", "GIT_BRANCH")),
)


def ci_tags() -> dict[str, str]:
    for mark, commit, branches in _SERVICES:
        if os.environ.get(mark):
            branch = next(filter(None, map(os.environ.get, branches)), "")
            tags = {"commit": os.environ.get(commit), "branch": branch.removeprefix("refs/heads/")}
            return {name: value for name, value in tags.items() if value}
    return {}
