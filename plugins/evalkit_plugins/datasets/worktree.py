"""Another revision of the user's repository, in a temporary git worktree."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import evolve, frozen

from evalkit import EvalkitError
from evalkit_plugins.datasets.evaluation import Evaluation
from evalkit_plugins.datasets.folders import read_dataset

_PACKAGES = "node_modules"
_LIST_IMPORT_FOLDERS = """
import json, os, sys
finders = [module for name, module in sys.modules.items() if name.startswith("__editable__")]
packages = [path for finder in finders for path in getattr(finder, "MAPPING", {}).values()]
print(json.dumps([*sys.path, *map(os.path.dirname, packages)]))
"""
"""A script that prints Python's import folders, with those of setuptools' editable installs."""
_FILE_REFERENCE = re.compile(r"file://([^\s\"',:\]}]+)")
_COMMENT = re.compile(r"(?:^|\s)(?:#|//\s).*")


@frozen
class Worktree:
    revision: str
    commit: str
    root: Path
    users_root: Path

    @property
    def title(self) -> str:
        return f"{self.revision} ({self.commit[:7]})"

    @property
    def folder(self) -> Path:
        """The folder in this worktree that corresponds to the current working directory."""
        return self._counterpart(Path())

    def evaluation(self, own: Evaluation) -> Evaluation:
        """`own`, with the config and the dataset as this revision has them."""
        config, dataset = own.config and self._require(own.config), own.dataset
        if dataset:
            folder = self._require(dataset.folder)
            dataset = read_dataset(folder.name, folder.parent)
        for text in (*own.models, own.prompt or "", *own.arguments):
            self._check_file_references(text, Path())
        if own.config and config:
            text = _COMMENT.sub("", config.read_text(errors="replace"))
            self._check_file_references(text, own.config.parent)
        for parent in {Path(), (own.config or Path()).parent}:
            self._link_untracked(parent.resolve())
        # A relative path stays as the user wrote it, since Promptfoo puts it into some names.
        config = own.config if own.config and not own.config.is_absolute() else config
        return evolve(own, config=config, dataset=dataset)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, with this revision's code found before the working tree's."""
        changed = dict(env)
        for name in ("PATH", "NODE_PATH", "PYTHONPATH"):
            given = env[name].split(os.pathsep) if env.get(name) else []
            searched = _python_folders(env) if name == "PYTHONPATH" else given
            if own := [str(found) for found in map(self._committed, searched) if found]:
                changed[name] = os.pathsep.join([*own, *given])
        return changed

    def _check_file_references(self, text: str, parent: Path) -> None:
        """Raise if a `file://` in `text` would not lead to this revision's version of the file."""
        for name in _FILE_REFERENCE.findall(text):
            if not os.path.isabs(name) and os.path.exists(parent / name):
                self._require(parent / name)
            elif self._committed(name):
                raise EvalkitError(
                    f"file://{name} is an absolute path, so {self.revision} would be run "
                    "with the working tree's file, and a change in it would go unseen",
                    hint=f"Name it by a relative path, here and in {self.revision}.",
                )

    def _committed(self, path: str | Path) -> Path | None:
        """This revision's version of what an absolute path names in the working tree."""
        whole = Path(os.path.realpath(path))
        if not (os.path.isabs(path) and whole.is_relative_to(self.users_root)):
            return None
        inside = whole.relative_to(self.users_root)
        is_committed = _PACKAGES not in inside.parts and os.path.exists(self.root / inside)
        return self.root / inside if is_committed else None

    def _counterpart(self, path: Path) -> Path:
        if not (whole := path.resolve()).is_relative_to(self.users_root):
            raise EvalkitError(f"{path} is outside the repository, so {self.revision} lacks it")
        return self.root / whole.relative_to(self.users_root)

    def _require(self, path: Path) -> Path:
        if not (found := self._counterpart(path)).exists() and _PACKAGES not in path.parts:
            raise EvalkitError(
                f"{path} is in the working tree, but not in {self.revision}",
                hint="The base is run from what is committed, so it lacks files that are new, "
                "ignored or in a submodule. Commit the file there first, "
                "or leave out `against=...` and gate on a baseline file or on thresholds.",
            )
        return found

    def _link_untracked(self, folder: Path) -> None:
        """Link to the working tree's .env and node_modules, in `folder` and in its parents."""
        for parent in (folder, *folder.parents):
            if parent.is_relative_to(self.users_root):
                self._counterpart(parent).mkdir(parents=True, exist_ok=True)
                secrets, packages = (self._counterpart(parent) / n for n in (".env", _PACKAGES))
                if (parent / ".env").exists() and not os.path.lexists(secrets):
                    secrets.symlink_to(parent / ".env")
                if (parent / _PACKAGES).is_dir() and not os.path.lexists(packages):
                    self._link_packages(parent / _PACKAGES, packages)

    def _link_packages(self, installed: Path, links: Path) -> None:
        """Link each package separately, so that the repository's own lead to this revision."""
        links.mkdir()
        for package in installed.iterdir():
            if package.name.startswith("@") and package.is_dir():
                self._link_packages(package, links / package.name)
            elif own := self._committed(package):
                (links / package.name).symlink_to(own)
                if own.is_dir():
                    self._link_untracked(package.resolve())
            else:
                (links / package.name).symlink_to(package)


def _python_folders(env: Mapping[str, str]) -> list[str]:
    """Where the Python that Promptfoo would start looks for imports."""
    for name in filter(None, (env.get("PROMPTFOO_PYTHON"), "python", "python3")):
        with suppress(OSError, ValueError, IndexError):
            asked = subprocess.run(
                [name, "-c", _LIST_IMPORT_FOLDERS],
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
            return list(json.loads(asked.stdout.splitlines()[-1]))
    return []


@contextmanager
def open_worktree(revision: str, env: Mapping[str, str]) -> Iterator[Worktree]:
    """Check `revision` out in a temporary folder. The user's files and index are not touched."""
    # Inside a git hook, GIT_INDEX_FILE names the user's index, which the checkout would overwrite.
    env = {name: value for name, value in env.items() if name != "GIT_INDEX_FILE"}
    top = _git(env, "rev-parse", "--show-toplevel")
    if top.returncode:
        raise EvalkitError(f"`against=...` needs a git repository: {top.stderr.strip()}")
    commit = _commit_of(revision, env)
    scratch = Path(tempfile.mkdtemp(prefix="evalkit-base-")).resolve()
    users_root = Path(top.stdout.removesuffix("\n")).resolve()
    root = scratch / (users_root.name or "base")
    try:
        no_hooks = f"core.hooksPath={os.devnull}"
        added = _git(env, "-c", no_hooks, "worktree", "add", "--detach", str(root), commit)
        if added.returncode:
            raise EvalkitError(f"git could not check out {revision}: {added.stderr.strip()}")
        yield Worktree(revision, commit, root, users_root)
    finally:
        # --force is given twice, since an interrupted checkout leaves the worktree locked.
        _git(env, "worktree", "remove", "--force", "--force", str(root))
        shutil.rmtree(scratch, ignore_errors=True)


def _commit_of(revision: str, env: Mapping[str, str]) -> str:
    found = _git(env, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if not found.returncode:
        return found.stdout.strip()
    if _git(env, "rev-parse", "--is-shallow-repository").stdout.strip() == "true":
        raise EvalkitError(
            f"this is a shallow clone, and it lacks {revision!r}",
            hint="Fetch it, as with `git fetch --depth=1 origin main:refs/remotes/origin/main`. "
            "On GitHub Actions, give actions/checkout `fetch-depth: 0`.",
        )
    raise EvalkitError(
        f"git knows no revision {revision!r}", hint="Check the spelling, or run `git fetch`."
    )


def _git(env: Mapping[str, str], *arguments: str) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            ["git", *arguments],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
        )
    except FileNotFoundError:
        raise EvalkitError("`against=...` needs git, which is not on PATH") from None
