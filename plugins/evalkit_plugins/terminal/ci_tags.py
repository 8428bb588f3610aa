"""The commit and the branch, from the variables that CI services set."""

import os
import re

_VARIABLES = {
    "GITHUB_ACTIONS": ("GITHUB_SHA", "GITHUB_HEAD_REF", "GITHUB_REF_NAME", "GITHUB_REF"),
    "GITLAB_CI": (
        "CI_COMMIT_SHA",
        "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME",
        "CI_EXTERNAL_PULL_REQUEST_SOURCE_BRANCH_NAME",
        "CI_COMMIT_REF_NAME",
    ),
    "CIRCLECI": ("CIRCLE_SHA1", "CIRCLE_BRANCH", "CIRCLE_TAG"),
    "BUILDKITE": ("BUILDKITE_COMMIT", "BUILDKITE_BRANCH"),
    "TF_BUILD": ("BUILD_SOURCEVERSION", "SYSTEM_PULLREQUEST_SOURCEBRANCH", "BUILD_SOURCEBRANCH"),
    "JENKINS_URL": ("GIT_COMMIT", "CHANGE_BRANCH", "BRANCH_NAME", "GIT_BRANCH"),
}
"""By the variable that identifies a CI service: its commit variable, then its branch variables.

A pull request's source branch comes first.
"""
_REF_PREFIX = re.compile(r"^refs/(heads|tags|remotes/[^/]+)/")


def ci_tags() -> dict[str, str]:
    for service, (commit, *branches) in _VARIABLES.items():
        if os.environ.get(service):
            branch = next(filter(None, map(_branch, branches)), "")
            tags = {"commit": _variable(commit), "branch": branch}
            # Buildkite says HEAD for a build that was started by hand, until it has checked out.
            return {name: value for name, value in tags.items() if value not in ("", "HEAD")}
    return {}


def _branch(variable: str) -> str:
    name = _variable(variable)
    if variable == "GIT_BRANCH":  # Jenkins puts the remote's name in front
        name = name.removeprefix("origin/")
    return _REF_PREFIX.sub("", name)


def _variable(name: str) -> str:
    """A variable's value, escaped if it is not UTF-8, which Git allows but a store does not."""
    return os.fsencode(os.environ.get(name, "")).decode(errors="backslashreplace")
