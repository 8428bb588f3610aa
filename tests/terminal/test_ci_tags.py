import pytest

from evalkit_plugins.terminal.ci_tags import ci_tags


@pytest.mark.parametrize(
    ("variables", "branch"),
    [
        ("JENKINS_URL=x GIT_BRANCH=origin/main", "main"),
        ("JENKINS_URL=x GIT_BRANCH=refs/remotes/upstream/fix/a", "fix/a"),
        ("JENKINS_URL=x GIT_BRANCH=fix/a", "fix/a"),
        ("JENKINS_URL=x BRANCH_NAME=PR-7 CHANGE_BRANCH=origin/story", "origin/story"),
        ("GITHUB_ACTIONS=true GITHUB_HEAD_REF= GITHUB_REF_NAME=main", "main"),
        ("GITLAB_CI=true CI_COMMIT_REF_NAME=caf\udce9", "caf\\xe9"),
        ("TF_BUILD=True BUILD_SOURCEBRANCH=refs/heads/fix/a", "fix/a"),
        ("TF_BUILD=True BUILD_SOURCEBRANCH=refs/tags/v1", "v1"),
        ("CIRCLECI=true CIRCLE_TAG=v1", "v1"),
        ("BUILDKITE=true BUILDKITE_COMMIT=HEAD BUILDKITE_BRANCH=main", "main"),
    ],
)
def test_the_branch_is_spelt_alike_on_every_service(variables, branch, monkeypatch):
    monkeypatch.setattr("os.environ", dict(pair.split("=") for pair in variables.split()))
    assert ci_tags() == {"branch": branch}
