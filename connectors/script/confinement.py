"""Puts this process, and so every script that it starts, in Linux namespaces in which the covered paths are gone.

The mount namespace hides the files. The user namespace makes that possible without root, and keeps what runs in it out
of the memory, environment and open files of every process outside.
"""

import ctypes
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from batonflow.connectors.protection import Cover, is_within

# From Linux's headers.
_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_RDONLY, _MS_NOSUID, _MS_NODEV, _MS_NOEXEC, _MS_REMOUNT = 1, 2, 4, 8, 32
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_PR_SET_DUMPABLE, _PR_CAPBSET_DROP = 4, 24
_CAP_SYS_PTRACE, _CAP_SYS_ADMIN = 19, 21


class NoConfinement(Exception):
    """The system offers none."""


def confine(covers: list[Cover], spare_folder: Path, read_only: list[Path], writable: list[Path]) -> None:
    """The process must have one thread. `spare_folder` is one of the covered."""
    if sys.platform != "linux":
        raise NoConfinement("it needs Linux")
    try:
        _enter_namespaces()
        _mount(None, Path("/"), _MS_REC | _MS_SLAVE)  # disks that are mounted later still appear
    except OSError as error:
        raise NoConfinement(f"user namespaces are not allowed here ({error.strerror})") from None
    fixed = [*read_only, *(cover.path for cover in covers)]
    _pin({parent for path in fixed for parent in path.parents[:-1]}, spare_folder)
    _make_read_only(read_only, writable)
    disks = [Cover(path) for path in Path("/dev").iterdir() if path.is_block_device()] if os.geteuid() == 0 else []
    for cover in sorted(covers + disks, key=lambda cover: -len(cover.path.parts)):
        _cover_folder(cover) if cover.path.is_dir() else _cover_file(cover.path)
    # Root's scripts would otherwise be able to lift the covers, or have this process do it.
    for capability in (_CAP_SYS_ADMIN, _CAP_SYS_PTRACE):
        _call("prctl", _PR_CAPBSET_DROP, ctypes.c_ulong(capability))
    _call("prctl", _PR_SET_DUMPABLE, ctypes.c_ulong(0))


def _enter_namespaces() -> None:
    user, group = os.geteuid(), os.getegid()
    if user == 0:
        _enter_with_every_user()
        return
    _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        Path("/proc/self", name).write_text(text)


def _enter_with_every_user() -> None:
    """Root keeps its rights over all users' files. Only a process that stays outside can grant that."""
    entered, tell = os.pipe()
    if not (helper := os.fork()):
        try:
            os.close(tell)
            os.read(entered, 1)
            for name in ("uid_map", "gid_map"):
                ranges = map(str.split, Path("/proc/self", name).read_text().splitlines())
                text = "".join(f"{first} {first} {count}\n" for first, _, count in ranges)
                Path(f"/proc/{os.getppid()}", name).write_text(text)
            os._exit(0)
        finally:
            os._exit(1)
    try:
        _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
    finally:
        os.close(tell)
        os.close(entered)
        failed = os.waitpid(helper, 0)[1]
    if failed:
        raise OSError(0, "the users cannot be mapped")


def _pin(folders: Iterable[Path], spare_folder: Path) -> None:
    """Moving a folder above a cover would leave the secrets at a path that the next server does not protect.

    Linux refuses to move a folder that has a mount on it. Made on a second view of the disks, which is then covered,
    the mount changes nothing else.
    """
    _mount("/", spare_folder, _MS_BIND | _MS_REC)
    for folder in sorted(folders, reverse=True):
        _mount("tmpfs", spare_folder / folder.relative_to("/"), _MS_RDONLY, "tmpfs")


def _make_read_only(paths: list[Path], writable: list[Path]) -> None:
    """With the mounts below them, each of which has flags of its own."""
    kept = [each for each in writable if each.exists() and any(map(each.is_relative_to, paths))]
    for path in (*kept, *paths):
        _mount(str(path), path, _MS_BIND | _MS_REC)
    listed = (line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    for name in {os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), each)) for each in listed}:
        if any(is_within(name, str(path)) for path in paths) and not any(is_within(name, str(each)) for each in kept):
            try:
                locked = os.statvfs(name).f_flag & (_MS_NOSUID | _MS_NODEV | _MS_NOEXEC)
                _mount(None, Path(name), _MS_REMOUNT | _MS_BIND | _MS_RDONLY | locked)
            except OSError:
                if Path(name) in paths:  # one below may be covered by another mount, or closed to this user
                    raise


def _cover_folder(cover: Cover) -> None:
    links = {path: path.readlink() for path in cover.shown if path.is_symlink()}
    opened = {path: os.open(path, os.O_PATH) for path in cover.shown if path not in links and path.exists()}
    _mount("tmpfs", cover.path, 0, "tmpfs", "mode=755")
    for path, target in links.items():
        path.symlink_to(target)
    for path, descriptor in opened.items():
        original = f"/proc/self/fd/{descriptor}"
        path.mkdir(parents=True) if os.path.isdir(original) else path.touch()
        _mount(original, path, _MS_BIND | _MS_REC)
        os.close(descriptor)
    _seal(cover.path)  # or what a script wrote there would vanish without an error


def _cover_file(path: Path) -> None:
    """A device on a mount that allows none cannot be opened, even by root."""
    if path.exists():
        _mount(os.devnull, path, _MS_BIND)
        _seal(path)


def _seal(path: Path) -> None:
    _mount(None, path, _MS_REMOUNT | _MS_BIND | _MS_RDONLY | _MS_NODEV | _MS_NOSUID | _MS_NOEXEC)


def _mount(source: str | None, target: Path, flags: int, kind: str = "", options: str = "") -> None:
    try:
        _call(
            "mount",
            source and os.fsencode(source),
            bytes(target),
            kind.encode(),
            ctypes.c_ulong(flags),
            options.encode(),
        )
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None


def _call(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
